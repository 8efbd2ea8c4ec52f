// The daemon's gRPC services. The engine and the metrics must outlive them.
#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "server/engine/engine.h"
#include "server/rpc/metrics.h"
#include "server/rpc/registry.h"

namespace kiln {

// kiln.v1.Kiln, our streaming API. It loads models from the folders that `models` may read.
std::unique_ptr<grpc::Service> NewKilnService(Engine& engine, Metrics& metrics,
                                              RegistryLimits graphs, FileAccess models);

// tensorflow.MasterService, for tf.compat.v1.Session.
std::unique_ptr<grpc::Service> NewMasterService(Engine& engine, Metrics& metrics,
                                                RegistryLimits sessions);

}  // namespace kiln

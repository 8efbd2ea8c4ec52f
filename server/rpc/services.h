// The daemon's gRPC services. Whatever each is given must outlive the router.
#pragma once

#include "server/engine/engine.h"

namespace kiln {

class Gate;
class GraphStore;
class JobManager;
class ModelServer;
class Router;
class SessionTable;

// kiln.v1.Kiln, our streaming API. It loads models from the folders that `models` may read.
void AddKilnService(Router& router, Gate& gate, GraphStore& store, const FileAccess& models);

// kiln.v1.Jobs. Without `jobs`, its methods say how to turn it on.
void AddJobsService(Router& router, JobManager* jobs);

// tensorflow.MasterService, for tf.compat.v1.Session.
void AddMasterService(Router& router, Engine& engine, SessionTable& sessions);

// TensorFlow Serving's PredictionService and ModelService.
void AddServingServices(Router& router, ModelServer& models);

// Describes the router's services, and that of health.
void AddReflectionService(Router& router);

}  // namespace kiln

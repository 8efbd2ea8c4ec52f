// A daemon in this process, on a free loopback port, whose devices a test can hold up.
#pragma once

#include <grpcpp/channel.h>

#include <memory>

#include "absl/synchronization/notification.h"
#include "client/client.h"
#include "server/rpc/daemon.h"
#include "tests/server/engine/spied_engine.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {

// The design's example, with its matrices fed:
//   MatMul0 = a * a on Device0;  MatMul1 = b * b and MatMulCombined = MatMul0 * MatMul1 on Device1.
client::Graph TwoTowers();
client::RunSpec TwoTowersSpec();  // Fetches those three, in that order.

// y = Identity(x).
client::Graph Echo(DType dtype = DType::kF32);
client::RunSpec EchoSpec(const Tensor& x);
Tensor Scalar(double value);

class DaemonTest : public testing::Test {
 protected:
  DaemonTest();

  // A new daemon, which holds no graph, on a new port.
  void Restart(DaemonOptions options);
  client::Client NewClient(const client::ClientOptions& options = {}) const;
  std::shared_ptr<grpc::Channel> NewChannel() const;

  // The next cluster to run notifies `stalled_`, works until it is interrupted, and then notifies
  // `stopped_`. Later ones run as usual.
  void StallNextCluster();

  absl::Notification stalled_;
  absl::Notification stopped_;
  Spies spies_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Daemon> daemon_;
};

}  // namespace kiln

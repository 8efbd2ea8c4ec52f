// Internal: the channel to a daemon, and what the client has learnt over it.
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "client/client.h"
#include "proto/kiln.grpc.pb.h"

namespace kiln::client {

// When to give up on an operation, which may take several calls.
struct Patience {
  absl::Time deadline = absl::InfiniteFuture();
  std::stop_token stop;
};

class Connection;

// The context of one call, which carries the connection's token, and ends when patience does.
class CallContext : public grpc::ClientContext {
 public:
  explicit CallContext(const Connection& connection, const Patience& patience = {});

 private:
  std::stop_callback<std::function<void()>> on_stop_;
};

// Thread-safe.
class Connection {
 public:
  Connection(std::string address, const ClientOptions& options);

  const ClientOptions& options() const { return options_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }
  v1::Kiln::Stub& stub() const { return *stub_; }

  absl::Status AwaitReady(const Patience& patience) const;
  absl::Status CheckHealth(const Patience& patience) const;
  absl::Status Register(const Graph& graph, const Patience& patience);

  // What the daemon last said of a graph, which it may have lost since.
  std::optional<v1::GraphInfo> Recall(const Graph& graph) const ABSL_LOCKS_EXCLUDED(mu_);
  void Remember(const v1::GraphInfo& info) ABSL_LOCKS_EXCLUDED(mu_);

  // Converts a call's status. One about the connection gains the address.
  absl::Status Convert(const grpc::Status& status) const;

 private:
  absl::Status Upload(const Graph& graph, const Patience& patience, v1::GraphInfo& info) const;

  const std::string address_;
  const ClientOptions options_;
  const std::shared_ptr<grpc::Channel> channel_;
  const std::unique_ptr<v1::Kiln::Stub> stub_;
  mutable absl::Mutex mu_;
  absl::flat_hash_map<std::string, v1::GraphInfo> graphs_ ABSL_GUARDED_BY(mu_);
};

}  // namespace kiln::client

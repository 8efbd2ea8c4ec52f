#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/sync_stream.h>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/synchronization/mutex.h"
#include "google/protobuf/message.h"
#include "server/gate/gate.h"
#include "server/rpc/stall_watch.h"

namespace kiln {

// One gRPC call, as its handler sees it. On the wire every kind of method is a stream of messages
// each way, and treating it so lets a call be refused before any of them is read. One thread may
// read while another writes.
class Call {
 public:
  using Stream = grpc::ServerReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>;
  using Message = google::protobuf::Message;

  Call(const Method& method, grpc::ServerContext& context, Stream& stream, Gate& gate,
       StallWatch& stalls);

  Request& request() { return request_; }
  absl::string_view Header(absl::string_view name) const;  // Empty if there is none.

  // Reads the one message of a call that has only one, and takes a place in the queue.
  absl::Status ReadOnly(Message& message);
  // Reads the next of a stream. False at its end, and an error if it was cut off.
  absl::StatusOr<bool> Read(Message& message);

  // A long cord is not copied, so a tensor goes from its own memory to the socket.
  absl::Status Write(const absl::Cord& message);
  absl::Status Write(const Message& message);
  // Gives up the place in the queue. A short message leaves with the status, in one packet.
  absl::Status WriteLast(const absl::Cord& message);
  absl::Status WriteLast(const Message& message);

  // The call will end as OK whatever its handler returns, since a message has carried that.
  void HideError() { hides_error_ = true; }
  grpc::Status Finish(const absl::Status& status);

  // DEADLINE_EXCEEDED or CANCELLED once the call is over. Thread-safe.
  absl::Status Check() ABSL_LOCKS_EXCLUDED(mu_);

 private:
  // The same, but it may notice a cancellation a millisecond late, which spares a short call the
  // cost of asking gRPC.
  absl::Status Poll() ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status Send(const grpc::ByteBuffer& message, bool is_last);

  grpc::ServerContext& context_;
  Stream& stream_;
  Gate& gate_;
  StallWatch& stalls_;
  Request request_;
  Gate::Place place_;
  bool hides_error_ = false;
  absl::Mutex mu_;  // Asking polls the call's queue, on which gRPC allows few threads at once.
  absl::Time last_alive_ ABSL_GUARDED_BY(mu_) = request_.arrival;
};

}  // namespace kiln

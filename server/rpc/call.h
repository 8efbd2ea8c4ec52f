#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/synchronization/mutex.h"
#include "google/protobuf/message.h"
#include "server/gate/gate.h"

namespace kiln {

// One gRPC call. On the wire every kind of method is a stream of messages each way, and treating
// it so lets a call be refused before any of them is read. One thread may read while another
// writes. Each operation in progress shares its ownership.
class Call : public std::enable_shared_from_this<Call> {
 public:
  using Message = google::protobuf::Message;

  explicit Call(Gate& gate) : gate_(gate) {}

  // --- For its handler, whose thread these may block.

  Request& request() { return request_; }
  absl::string_view Header(absl::string_view name) const;  // Empty if there is none.

  // Parses the one message of a call that has only one.
  absl::Status ReadOnly(Message& message);
  // Reads the next of a stream. False at its end, which a cancellation may look like until a moment
  // later. A client that owes the message has only so long to send it.
  absl::StatusOr<bool> Read(Message& message, bool is_owed = false);

  // Waits only for the message before. A long cord is not copied, so a tensor goes from its own
  // memory to the socket.
  absl::Status Write(const absl::Cord& message);
  absl::Status Write(const Message& message);
  // The message leaves with the status, once the handler has returned.
  absl::Status WriteLast(const absl::Cord& message);
  absl::Status WriteLast(const Message& message);

  // The call will end as OK whatever its handler returns, since a message has carried that.
  void HideError() { hides_error_ = true; }

  // DEADLINE_EXCEEDED or CANCELLED once the call is over. Thread-safe.
  absl::Status Check() const;

  // --- For the dispatcher. Each `then` is called by an event of the queue.

  // Becomes the next call that comes. If the server has shut down, `then` is not called.
  void Accept(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue,
              std::function<void(Call&)> then);
  const std::string& path() const { return context_.method(); }
  // Receives the message for ReadOnly, and then takes a place in the queue.
  void ReceiveOnly(std::function<void(Call&, const absl::Status&)> then);
  size_t received_bytes() const { return received_.Length(); }
  bool is_writing() ABSL_LOCKS_EXCLUDED(mu_);
  // Waits for the write in progress, so a thread that listens for events must have none.
  void Finish(const absl::Status& status);
  void Cancel() { context_.TryCancel(); }
  // Cancels it if its client has held a transfer up for too long. Thread-safe.
  void CancelIfStalled();

 private:
  absl::Status Admit();
  void BeginRead(bool is_owed, std::function<void(bool)> then) ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status Send(const grpc::ByteBuffer& message) ABSL_LOCKS_EXCLUDED(mu_);
  // Waits for the write in progress, and starts the clock on one of `bytes`.
  void BeginWrite(size_t bytes) ABSL_LOCKS_EXCLUDED(mu_);

  Gate& gate_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  Request request_{};
  Gate::Place place_;
  grpc::ByteBuffer received_;
  std::optional<grpc::ByteBuffer> last_;
  bool hides_error_ = false;
  std::atomic<bool> is_over_ = false;

  absl::Mutex mu_;
  bool is_writing_ ABSL_GUARDED_BY(mu_) = false;
  std::optional<bool> has_read_ ABSL_GUARDED_BY(mu_);
  absl::Time read_stalls_at_ ABSL_GUARDED_BY(mu_) = absl::InfiniteFuture();
  absl::Time write_stalls_at_ ABSL_GUARDED_BY(mu_) = absl::InfiniteFuture();
};

}  // namespace kiln

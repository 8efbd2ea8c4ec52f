// Internal: a run as messages.
#pragma once

#include <grpcpp/support/sync_stream.h>

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "client/run.h"
#include "proto/kiln.pb.h"
#include "proto/tensor_codec.h"

namespace kiln::client {

using PipelineCall = grpc::ClientReaderWriter<v1::PipelineRequest, v1::RunResponse>;

// Sets all but graph and timeout. Feeds are included until they fill one chunk; the content of the
// others must follow.
absl::StatusOr<v1::RunRequest> EncodeRun(const RunSpec& spec, size_t chunk_bytes);
bool ContentFollows(const v1::RunRequest& request);

// Writes `request`, which EncodeRun made from `spec`, and the content that follows it. Gives up
// when the call is over, which its reader will find too.
void WriteRun(uint64_t run_id, v1::RunRequest request, const RunSpec& spec, PipelineCall& call);

// Puts the responses of one run back together.
class RunDecoder {
 public:
  explicit RunDecoder(size_t fetch_count) : missing_(fetch_count) {}

  // Gives the result that `response` completes, if any. The RunEnd of a failed run is an error, as
  // is that of a run with results missing.
  absl::StatusOr<std::optional<Result>> Consume(v1::RunResponse& response);

 private:
  absl::StatusOr<std::optional<Result>> Begin(v1::Result& head);
  absl::StatusOr<std::optional<Result>> Continue(absl::string_view content);
  absl::StatusOr<std::optional<Result>> Complete(absl::StatusOr<Tensor> value);

  size_t missing_;
  Result current_;
  std::optional<TensorAssembler> assembler_;
};

}  // namespace kiln::client

// Cuts tensors and graphs into pieces that each fit a message.
#pragma once

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/status.h"
#include "base/tensor.h"
#include "proto/tensor_codec.h"

namespace kiln {

// Well inside the 4 MiB that a gRPC client accepts unless told otherwise.
inline constexpr size_t kDefaultChunkBytes = size_t{1} << 20;
inline constexpr size_t kMaxChunkBytes = size_t{64} << 20;

// Stops at the first error.
inline absl::Status ForEachChunk(absl::string_view bytes, size_t chunk_bytes,
                                 absl::FunctionRef<absl::Status(absl::string_view)> send) {
  for (size_t offset = 0; offset < bytes.size(); offset += chunk_bytes) {
    KILN_RETURN_IF_ERROR(send(bytes.substr(offset, chunk_bytes)));
  }
  return absl::OkStatus();
}

// The pieces of a tensor's content.
inline absl::Status ForEachChunk(const Tensor& tensor, size_t chunk_bytes,
                                 absl::FunctionRef<absl::Status(absl::string_view)> send) {
  std::string scratch;
  return ForEachChunk(TensorContent(tensor, scratch), chunk_bytes, send);
}

// Fills a Feed or a Result: with all of `tensor` if its content fits in `room`, and otherwise with
// its type and the size of the content that must follow.
template <typename Message>
void EncodeHead(const Tensor& tensor, size_t room, Message& message) {
  const size_t bytes = TensorContentBytes(tensor);
  if (bytes <= room) return EncodeTensor(tensor, *message.mutable_tensor());
  EncodeType(tensor.type(), *message.mutable_tensor());
  message.set_content_bytes(bytes);
}

}  // namespace kiln

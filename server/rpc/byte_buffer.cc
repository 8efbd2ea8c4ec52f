#include "server/rpc/byte_buffer.h"

#include <grpc/byte_buffer.h>

#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "server/gate/inflate.h"

namespace kiln {

grpc::ByteBuffer ToByteBuffer(const absl::Cord& message) {
  constexpr size_t kWorthSharing = 4096;
  if (message.size() < kWorthSharing) {
    const grpc::Slice whole{std::string(message)};
    return {&whole, 1};
  }
  std::vector<grpc::Slice> slices;
  for (absl::string_view chunk : message.Chunks()) {
    // Copies of a cord this long have the same chunks.
    slices.emplace_back(
        const_cast<char*>(chunk.data()), chunk.size(),
        [](void* owner) { delete static_cast<absl::Cord*>(owner); }, new absl::Cord(message));
  }
  return {slices.data(), slices.size()};
}

absl::StatusOr<grpc::ByteBuffer> ToByteBuffer(const google::protobuf::Message& message) {
  const size_t size = message.ByteSizeLong();
  if (size > std::numeric_limits<int>::max()) {
    return absl::ResourceExhaustedError("the reply takes 2 GiB or more, which no message can hold");
  }
  const grpc::Slice whole(size);
  message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(whole.begin()));
  return grpc::ByteBuffer(&whole, 1);
}

absl::string_view SliceBytes(const grpc::Slice& slice) {
  return {reinterpret_cast<const char*>(slice.begin()), slice.size()};
}

absl::Status Decompress(grpc::ByteBuffer& message, MemoryCharge& memory) {
  // gRPC promises that the class is just this pointer, and has no other way to ask.
  static_assert(sizeof message == sizeof(grpc_byte_buffer*));
  const grpc_byte_buffer* core = *reinterpret_cast<grpc_byte_buffer**>(&message);
  if (core == nullptr || core->data.raw.compression == GRPC_COMPRESS_NONE) return absl::OkStatus();
  grpc::Slice packed;
  if (!message.DumpToSingleSlice(&packed).ok()) return Invalid("the message cannot be read");
  KILN_ASSIGN_OR_RETURN(std::string bytes, Inflate(SliceBytes(packed), memory));
  message = ToByteBuffer(absl::Cord(std::move(bytes)));
  return absl::OkStatus();
}

}  // namespace kiln

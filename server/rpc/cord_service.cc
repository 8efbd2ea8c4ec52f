#include "server/rpc/cord_service.h"

#include <string>
#include <vector>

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

}  // namespace kiln

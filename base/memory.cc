#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_format.h"

namespace kiln {
namespace {

// Asks for huge pages on the part of a block that can have them. Weights and arenas are swept
// whole on every run, and on small pages the sweep is bound by TLB misses.
void AdviseHugePages(void* block, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, block, bytes) != nullptr) {
    madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
}

}  // namespace

int64_t MaxAllocationBytes() {
  static const int64_t kLimit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
  return kLimit;
}

absl::StatusOr<std::shared_ptr<std::byte>> AllocateBytes(int64_t bytes) {
  if (bytes > MaxAllocationBytes()) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "%d bytes are over the limit of %d for one allocation", bytes, MaxAllocationBytes()));
  }
  void* block = nullptr;
  if (posix_memalign(&block, kBufferAlignment, std::max<int64_t>(bytes, 1)) != 0) {
    return absl::ResourceExhaustedError(absl::StrFormat("out of memory for %d bytes", bytes));
  }
  AdviseHugePages(block, bytes);
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(block), std::free);
}

}  // namespace kiln

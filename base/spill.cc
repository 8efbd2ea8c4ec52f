#include "base/spill.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <mutex>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "base/descriptor.h"

namespace kiln {
namespace {

constexpr int64_t kSmallestBytes = 256 << 10;
constexpr int64_t kSpareDiskBytes = int64_t{1} << 30;
// Each takes two of the 65,530 mappings that Linux allows a process.
constexpr int kMostSpilled = 8192;

struct Block {
  absl::Span<char> pages;  // Those that lie wholly inside it.
  int64_t bytes;
  bool spilled = false;
};

struct Registry {
  std::mutex mutex;
  absl::flat_hash_map<const void*, Block> blocks;
  int spilled = 0;
};

Registry& TheRegistry() {
  static auto& registry = *new Registry;
  return registry;
}

absl::Span<char> PagesIn(void* start, size_t bytes) {
  const size_t page = getpagesize();
  std::align(page, page, start, bytes);
  return {static_cast<char*>(start), bytes / page * page};
}

void Forget(const void* start) {
  Registry& registry = TheRegistry();
  std::unique_lock lock(registry.mutex);
  Block block = registry.blocks.extract(start).mapped();
  if (!block.spilled) return;
  --registry.spilled;
  lock.unlock();
  // The heap gets back the kind of memory that it gave, and the disk its space.
  mmap(block.pages.data(), block.pages.size(), PROT_READ | PROT_WRITE,
       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// The pages of `block`, if it falls to this caller to spill them.
absl::Span<char> Claim(absl::string_view block) {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.blocks.find(block.data());
  if (found == registry.blocks.end() || found->second.bytes != block.size() ||
      registry.spilled == kMostSpilled || std::exchange(found->second.spilled, true)) {
    return {};
  }
  ++registry.spilled;
  return found->second.pages;
}

bool IsDiskWithRoom(const std::string& folder, int64_t bytes) {
  struct statfs disk{};
  return statfs(folder.c_str(), &disk) == 0 && disk.f_type != TMPFS_MAGIC &&
         disk.f_bavail * disk.f_bsize >= bytes + kSpareDiskBytes;
}

}  // namespace

std::shared_ptr<std::byte> Spillable(std::shared_ptr<std::byte> block, int64_t bytes) {
  if (bytes < kSmallestBytes) return block;
  std::byte* const start = block.get();
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  registry.blocks.emplace(start, Block{PagesIn(start, bytes), bytes});
  return {start, [block = std::move(block)](std::byte* data) mutable {
            Forget(data);
            block.reset();
          }};
}

bool Spill(absl::string_view block, const std::string& folder) {
  if (block.size() < kSmallestBytes || !IsDiskWithRoom(folder, std::ssize(block))) return false;
  const absl::Span<char> pages = Claim(block);
  if (pages.empty()) return false;
  const FileDescriptor file(open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600));
  if (!file.is_open() || !file.Fill({pages.data(), pages.size()})) return false;
  // Mapped elsewhere first, as a fixed mapping that fails may have unmapped what was there.
  const size_t bytes = pages.size();
  void* copy = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file.get(), 0);
  if (copy == MAP_FAILED) return false;
  if (mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages.data()) != MAP_FAILED) {
    return true;
  }
  munmap(copy, bytes);
  return false;
}

}  // namespace kiln

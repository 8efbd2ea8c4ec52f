#include "devices/cpu/scratch.h"

#include <array>
#include <cstddef>
#include <memory>

#include "base/memory.h"
#include "base/shape.h"

namespace kiln {
namespace {

struct alignas(kBufferAlignment) Line {
  std::byte bytes[kBufferAlignment];
};

struct Scratch {
  std::unique_ptr<Line[]> lines;
  int64_t bytes = 0;
};

}  // namespace

int64_t ThreadScratch(ScratchUse use, int64_t bytes) {
  thread_local std::array<Scratch, static_cast<int>(ScratchUse::kChain) + 1> all;
  Scratch& scratch = all[static_cast<int>(use)];
  if (scratch.bytes < bytes) {
    scratch = {std::make_unique_for_overwrite<Line[]>(CeilDiv(bytes, kBufferAlignment)), bytes};
  }
  return reinterpret_cast<int64_t>(scratch.lines.get());
}

}  // namespace kiln

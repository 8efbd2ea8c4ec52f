#include "base/heap.h"

#include <malloc.h>

#include <thread>

namespace kiln {
namespace {

constexpr int kUsualThreshold = 128 << 10;
constexpr int kHighestThreshold = 32 << 20;  // The most that glibc takes.

void SetThreshold(int bytes) {
  mallopt(M_MMAP_THRESHOLD, bytes);
  mallopt(M_TRIM_THRESHOLD, 2 * bytes);
}

}  // namespace

void KeepFreedMemory() {
  SetThreshold(kHighestThreshold);
  // Each arena keeps its own, and by default there are eight for each thread that can run at once.
  mallopt(M_ARENA_MAX, static_cast<int>(std::thread::hardware_concurrency()));
}

LeanHeap::LeanHeap() { SetThreshold(kUsualThreshold); }

LeanHeap::~LeanHeap() {
  malloc_trim(0);
  SetThreshold(kHighestThreshold);
}

}  // namespace kiln

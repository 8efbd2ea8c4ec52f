// When the process's heap gives memory back to the kernel.
#pragma once

namespace kiln {

// For a daemon. By default, the memory of each large message goes back, and faulting it in again
// for the next costs more than the copies do.
void KeepFreedMemory();

// Suspends that while it lives, for work that allocates or frees what lasts long: such blocks would
// leave holes in the heap, which small ones then keep mapped. At its end, all that can go back
// does. Where lifetimes overlap, the first end ends the suspension.
class LeanHeap {
 public:
  LeanHeap();
  LeanHeap(const LeanHeap&) = delete;
  LeanHeap& operator=(const LeanHeap&) = delete;
  ~LeanHeap();
};

}  // namespace kiln

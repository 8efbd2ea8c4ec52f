#pragma once

#include <xmmintrin.h>

namespace kiln {

// While it lives, this thread reads and writes denormal floats as zero, as TensorFlow's do.
class FlushDenormals {
 public:
  // Setting the mode is slow, so a nested scope does not.
  FlushDenormals() {
    if ((saved_ & kFlush) != kFlush) _mm_setcsr(saved_ | kFlush);
  }
  ~FlushDenormals() {
    if ((saved_ & kFlush) != kFlush) _mm_setcsr(saved_);
  }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kFlush = 0x8040;  // Results, and operands.
  const unsigned saved_ = _mm_getcsr();
};

}  // namespace kiln

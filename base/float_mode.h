#pragma once

#include <xmmintrin.h>

namespace kiln {

// While it lives, this thread reads and writes denormal floats as zero, as TensorFlow's do.
class FlushDenormals {
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushResults | kFlushOperands); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kFlushResults = 0x8000;
  static constexpr unsigned kFlushOperands = 0x0040;
  const unsigned saved_ = _mm_getcsr();
};

}  // namespace kiln

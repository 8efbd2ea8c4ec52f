// The discrete Fourier transform of one line of numbers.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>

namespace kiln {

// Plans take memory in proportion, and a transform cannot be interrupted.
inline constexpr int64_t kMaxFourierLength = 1 << 22;

// Takes O(n log n) for every length. Not thread-safe.
class FourierPlan {
 public:
  // `length` is 1 to kMaxFourierLength. Each thread keeps the small plans that it used last.
  static std::shared_ptr<FourierPlan> For(int64_t length);

  virtual ~FourierPlan() = default;
  // out[k] = sum of in[j] exp(-2 pi i jk / length). The two must not overlap.
  virtual void Transform(const std::complex<double>* in, std::complex<double>* out) = 0;
};

}  // namespace kiln

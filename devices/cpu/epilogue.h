// What turns a dot's sums into the results of its kernel.
#pragma once

#include <cstdint>
#include <optional>

#include "devices/cpu/launch.h"
#include "devices/cpu/loop_call.h"

namespace kiln {

// The dot's place in its kernel: the accesses of its two sides, and those of everything else.
struct Anatomy {
  explicit Anatomy(const Kernel& kernel);

  DType dtype;  // Of the sums.
  bool on_bytes;
  int left;
  int right;
  Kernel epilogue;  // The body with the dot as a load.
  int sums = 0;     // Among the epilogue's accesses.
};

// Any epilogue, as a loop kernel over sums that lie `row_bytes` apart.
class Epilogue {
 public:
  Epilogue(const Anatomy& anatomy, int64_t row_bytes, LaunchContext context);

  PerAccess Starts(Buffers buffers, int64_t batch) const;
  void Run(const PerAccess& starts, int64_t sums, Interval rows, Interval columns) const;

 private:
  const int sums_;
  const StartAddresses starts_;
  const Nest batches_;
  Nest lines_;
  const Axis rows_;
  const Axis columns_;
  LoopCall call_;
};

// The epilogue that tiles apply themselves, in registers. Each part is optional:
//
//     result = clamp(sum + bias[column] + residual[row, column] + late_bias[column], floor,
//     ceiling)
//
// For bytes it requantizes, and has each of these parts. The offset is so large that the sum's last
// bit is worth 1, which rounds it:
//
//     result = low byte of the bits of clamp(float(sum + bias[column]) * scale + offset, floor,
//     ceiling)
struct PlainEpilogue {
  // Accesses of the kernel.
  int result;
  int bias = -1;
  int residual = -1;
  int late_bias = -1;
  int scale = -1;
  bool has_one_scale = false;  // Or else one for each column.
  int offset = -1;
  std::optional<float> floor;
  std::optional<float> ceiling;
};

std::optional<PlainEpilogue> AsPlainEpilogue(const Kernel& kernel);

}  // namespace kiln

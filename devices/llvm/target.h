// The little that the emitters know about a processor.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/dtype.h"

namespace kiln {

struct Target {
  const char* isa;       // As in --isa.
  const char* llvm_cpu;  // The oldest processor that has it.
  const char* sleef;     // SLEEF's name for it.
  int vector_bytes;
  int vector_registers;
  bool cheap_masked_stores = false;
  bool is_bare = false;     // It has no FMA, and no instruction that rounds or converts a half.
  int64_t cache_bytes = 0;  // That a core has to itself. No code depends on it.

  const char* features = "";  // LLVM's names for what it has beyond `llvm_cpu`.
  // LLVM's intrinsics, if any, that sum products within each 32-bit lane: see byte_math.h.
  const char* pair_dot = nullptr;   // Of two int16.
  const char* quad_dot = nullptr;   // Of four bytes, uint8 by int8,
  bool quad_dot_is_signed = false;  // or else int8 by int8.

  bool is_gpu = false;  // Its code is scalar, but for loads and stores: see gpu_code.h.

  int Lanes(DType dtype) const { return vector_bytes / SizeOf(dtype); }
};

// For NVIDIA's GPUs of a compute capability, such as 90, from 75 on.
Target GpuTarget(int capability);

// The best target that this machine runs, and no better than `cap` unless that is empty.
absl::StatusOr<Target> HostTarget(absl::string_view cap);

}  // namespace kiln

// Allocation of tensor storage.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace kiln {

inline constexpr int64_t kBufferAlignment = 64;  // Of every block that is at least as large.

// The largest single allocation: Limit::kTensorBytes.
int64_t MaxAllocationBytes();

// Uninitialised, aligned bytes, or RESOURCE_EXHAUSTED. The blocks that are alive may together take
// seven eighths of Limit::kMemoryBytes. Thread-safe.
absl::StatusOr<std::shared_ptr<std::byte>> AllocateBytes(int64_t bytes);

// While it lives, memory that was got by other means counts as those blocks do.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge();

  absl::Status Add(int64_t bytes);  // Or RESOURCE_EXHAUSTED.

 private:
  int64_t bytes_ = 0;
};

int64_t LiveBytes();  // Of all blocks and charges.

}  // namespace kiln

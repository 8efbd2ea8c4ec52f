// Allocation of tensor storage.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace kiln {

inline constexpr int64_t kBufferAlignment = 64;  // Of every block that is at least as large.

// The largest single allocation: half of the machine's memory.
int64_t MaxAllocationBytes();

// Uninitialised, aligned bytes, or RESOURCE_EXHAUSTED. The blocks that are alive may together take
// seven eighths of the machine's memory. Thread-safe.
absl::StatusOr<std::shared_ptr<std::byte>> AllocateBytes(int64_t bytes);

}  // namespace kiln

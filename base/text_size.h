// Strings live outside Tensor::Allocate, and a small input can describe a great many.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "base/memory.h"
#include "base/tensor.h"

namespace kiln {

// What each string costs beside its text.
inline constexpr int64_t kStringOverhead = sizeof(std::string) + sizeof(void*);

// The most that the strings of one result may take.
int64_t MaxTextBytes();

// Fails unless `count` strings of `bytes` bytes in all are within that, and fit in memory.
absl::Status CheckTextSize(double count, double bytes);

// Tensor::OwningElements, if the copies are within `limit` and fit in memory. Ops that make strings
// pass MaxTextBytes(); those that only move them are bound like any tensor.
absl::StatusOr<Tensor> OwnWithinLimit(const Tensor& tensor, int64_t limit = MaxAllocationBytes());

}  // namespace kiln

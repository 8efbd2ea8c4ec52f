#include "base/text_size.h"

#include <algorithm>

#include "base/footprint.h"
#include "base/memory.h"
#include "base/status.h"

namespace kiln {
namespace {

absl::Status CheckWithin(int64_t limit, double count, double bytes) {
  const double total = count * kStringOverhead + bytes;
  if (total <= limit) return CheckFootprint(static_cast<int64_t>(total));
  return absl::ResourceExhaustedError(
      absl::StrFormat("the strings of one result may take at most %d bytes", limit));
}

}  // namespace

int64_t MaxTextBytes() { return std::min(int64_t{2} << 30, MaxAllocationBytes()); }

absl::Status CheckTextSize(double count, double bytes) {
  return CheckWithin(MaxTextBytes(), count, bytes);
}

absl::StatusOr<Tensor> OwnWithinLimit(const Tensor& tensor, int64_t limit) {
  if (tensor.dtype() == DType::kString) {
    double bytes = 0;
    for (int64_t i = 0, size = tensor.size(); i < size; ++i) bytes += tensor.StringAt(i).size();
    KILN_RETURN_IF_ERROR(CheckWithin(limit, tensor.size(), bytes));
  }
  return tensor.OwningElements();
}

}  // namespace kiln

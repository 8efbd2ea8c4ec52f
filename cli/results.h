// Showing and saving what a run fetched.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "base/tensor.h"

namespace kiln {

// Nested lists, a row a line. In a large tensor, long axes show only their ends.
std::string FormatTensor(const Tensor& tensor);

// Catches a `path` that SaveResults is bound to refuse, before the work is done. It may be empty.
absl::Status CheckOutPath(const std::string& path, size_t num_results);

// Writes a .npz keyed by `names`, or a lone result as a .npy if `path` ends so. A failure leaves
// what was there.
absl::Status SaveResults(const std::string& path, absl::Span<const std::string> names,
                         absl::Span<const Tensor> values);

}  // namespace kiln

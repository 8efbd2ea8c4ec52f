// NumPy's .npz archives.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/tensor.h"

namespace kiln {

// Reads every array, stored or compressed, in the archive's order. Errors start with the path.
absl::StatusOr<std::vector<std::pair<std::string, Tensor>>> ReadNpzFile(const std::string& path);
// The same in steps, for a caller that wants only some arrays.
absl::StatusOr<std::vector<std::string>> ReadNpzKeys(const std::string& path);
absl::StatusOr<Tensor> ReadNpzArray(const std::string& path, const std::string& key);

// Writes each tensor under its key, uncompressed and of any size, as EncodeNpy encodes it. A key
// that repeats keeps its last tensor. The file is replaced in one step, so a failure leaves what
// was there. There must be at least one array.
absl::Status WriteNpzFile(const std::string& path,
                          absl::Span<const std::pair<std::string, Tensor>> arrays);

}  // namespace kiln

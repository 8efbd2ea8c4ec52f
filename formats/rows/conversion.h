// Turning a file's typed values into a field's. Floats may be rounded; any other change of a value
// makes its row a bad one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/tensor.h"
#include "formats/rows/rows.h"

namespace kiln {

// The first thing wrong with each bad row of a chunk, by its position there.
using RowFaults = std::map<int64_t, std::string>;

// `count` rows that follow `rows_before` others, with their numbers and nothing else yet.
Rows NumberedRows(int64_t rows_before, int64_t count);
// Turns the rows at fault into rejects.
Rows RejectFaults(Rows rows, const RowFaults& faults);

// `status`, as said of a column.
absl::Status InColumn(absl::string_view name, const absl::Status& status);

// Fails if no value would fit: only strings give strings, and complex numbers stay complex.
absl::Status CheckConvertible(DType from, DType to);

// Writes elements of `to`, which is not string, at `out`. Strings are parsed. An error shows the
// value at fault.
absl::Status ConvertElements(const Tensor& from, int64_t first, int64_t count, DType to,
                             std::byte* out);

// A tensor that is filled in pieces.
class TensorGatherer {
 public:
  static absl::StatusOr<TensorGatherer> Create(const TensorType& type);

  // Converts `count` elements of `from`, from number `first` on, to those from number `at` on.
  absl::Status Put(int64_t at, const Tensor& from, int64_t first, int64_t count);
  Tensor Finish() &&;

 private:
  Tensor tensor_;
  std::vector<std::string> strings_;
};

}  // namespace kiln

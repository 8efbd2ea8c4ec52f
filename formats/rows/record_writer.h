// Rows as a TFRecord file of tf.Examples, with a feature for each column.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/rows/row_writer.h"

namespace kiln {

// A row's values are flattened, and complex ones become pairs. No list holds every float64 or
// uint64, so those are written as decimal text, which parses back to the very same number.
absl::StatusOr<EncodedRows> EncodeRecordRows(int64_t count, absl::Span<const Column> columns);

}  // namespace kiln

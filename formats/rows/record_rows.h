// The rows of a TFRecord file.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "formats/rows/row_reader.h"

namespace kiln {

// A field that wants an Example, or is the only one and a string, gets each record as it is. Others
// are bound to the features that the first records have, and keep the lengths that those show.
absl::StatusOr<std::unique_ptr<RowReader>> OpenRecordRows(const RowInput& input,
                                                          const ReadOptions& options,
                                                          const FileAccess& files, RowCursor from);

}  // namespace kiln

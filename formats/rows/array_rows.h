// The rows of NumPy arrays: of an .npz archive, of one .npy file, or of several side by side.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/rows/row_reader.h"

namespace kiln {

// Files of one folder and prefix are the columns of one input if they are a part of an output, or
// if one is named after a field: "ids.npy" or "day1.ids.npy". Any other is an input by itself.
std::vector<RowInput> GroupArrayFiles(absl::Span<const std::string> paths,
                                      absl::Span<const Field> fields);

// For `own_output`, the fields are all of the model's outputs, in the order they were written.
absl::StatusOr<std::unique_ptr<RowReader>> OpenArrayRows(const RowInput& input,
                                                         const ReadOptions& options,
                                                         const FileAccess& files, RowCursor from);

}  // namespace kiln

// PNG and JPEG files as rows, one each.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "formats/rows/row_reader.h"

namespace kiln {

// The only field gets the pixels, or the file's bytes if it is a string. The column "path" passes
// through. Where neither the field nor the options give a size, the first image does.
absl::StatusOr<std::unique_ptr<RowReader>> OpenImageRows(const RowInput& input,
                                                         const ReadOptions& options,
                                                         const FileAccess& files, RowCursor from);

}  // namespace kiln

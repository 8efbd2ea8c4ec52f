#include "formats/rows/row_reader.h"

#include "formats/rows/array_rows.h"
#include "formats/rows/image_rows.h"
#include "formats/rows/record_rows.h"

namespace kiln {

absl::StatusOr<std::unique_ptr<RowReader>> OpenRows(const RowInput& input,
                                                    [[maybe_unused]] const ReadOptions& options,
                                                    [[maybe_unused]] const FileAccess& files,
                                                    [[maybe_unused]] RowCursor from) {
  switch (input.format) {
    case RowFormat::kNpy:
    case RowFormat::kNpz:
      return OpenArrayRows(input, options, files, from);
    case RowFormat::kTfRecord:
      return OpenRecordRows(input, options, files, from);
    case RowFormat::kImages:
      return OpenImageRows(input, options, files, from);

    case RowFormat::kCsv:
    case RowFormat::kJsonLines:
      break;
  }
  return absl::UnimplementedError("cannot read " + Name(input.format));
}

}  // namespace kiln

#include "formats/rows/row_reader.h"

#include "formats/rows/array_rows.h"
#include "formats/rows/image_rows.h"
#include "formats/rows/record_rows.h"
#include "formats/rows/text_rows.h"

namespace kiln {

absl::StatusOr<std::unique_ptr<RowReader>> OpenRows(const RowInput& input,
                                                    const ReadOptions& options,
                                                    const FileAccess& files, RowCursor from) {
  switch (input.format) {
    case RowFormat::kNpy:
    case RowFormat::kNpz:
      return OpenArrayRows(input, options, files, from);
    case RowFormat::kTfRecord:
      return OpenRecordRows(input, options, files, from);
    case RowFormat::kImages:
      return OpenImageRows(input, options, files, from);
    case RowFormat::kCsv:
      return OpenCsvRows(input, options, files, from);
    case RowFormat::kJsonLines:
      return OpenJsonRows(input, options, files, from);
  }
  return absl::UnimplementedError("cannot read " + Name(input.format));
}

}  // namespace kiln

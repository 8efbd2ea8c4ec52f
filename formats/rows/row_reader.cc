#include "formats/rows/row_reader.h"

namespace kiln {

absl::StatusOr<std::unique_ptr<RowReader>> OpenRows(const RowInput& input,
                                                    [[maybe_unused]] const ReadOptions& options,
                                                    [[maybe_unused]] const FileAccess& files,
                                                    [[maybe_unused]] RowCursor from) {
  switch (input.format) {
    case RowFormat::kNpy:
    case RowFormat::kNpz:
    case RowFormat::kTfRecord:
    case RowFormat::kImages:
      break;

    case RowFormat::kCsv:
    case RowFormat::kJsonLines:
      break;
  }
  return absl::UnimplementedError("cannot read " + Name(input.format));
}

}  // namespace kiln

// CSV and JSON Lines: what OpenRows and EncodeRows hand them to. See docs/job-files.md.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/rows/row_reader.h"
#include "formats/rows/row_writer.h"

namespace kiln {

inline constexpr int64_t kMaxCsvColumns = 1 << 20;

absl::StatusOr<std::unique_ptr<RowReader>> OpenCsvRows(const RowInput& input,
                                                       const ReadOptions& options,
                                                       const FileAccess& files, RowCursor from);
absl::StatusOr<std::unique_ptr<RowReader>> OpenJsonRows(const RowInput& input,
                                                        const ReadOptions& options,
                                                        const FileAccess& files, RowCursor from);

absl::StatusOr<EncodedRows> EncodeCsvRows(const WriteOptions& options, int64_t count,
                                          absl::Span<const Column> columns);
absl::StatusOr<EncodedRows> EncodeJsonRows(int64_t count, absl::Span<const Column> columns);

}  // namespace kiln

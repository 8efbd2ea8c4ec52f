// How bad rows are reported.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "formats/rows/row_reader.h"

namespace kiln {

// The error for one that is not to be skipped.
absl::Status BadRowError(const RowInput& input, const Reject& reject);

// Lines for a file of rejects. They are JSON, where no spreadsheet runs what a user typed.
std::string EncodeRejects(const RowInput& input, absl::Span<const Reject> rejects);

// Replaces what is not UTF-8. A message may quote a bad row, and a protocol buffer must hold it.
std::string ValidUtf8(absl::string_view text);

}  // namespace kiln

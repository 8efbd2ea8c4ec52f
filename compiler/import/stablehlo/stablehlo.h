// StableHLO's text. docs/stablehlo.md says what it becomes.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "compiler/import/model_file.h"

namespace kiln {

// Each public function is a signature. Errors and the names of nodes give line and column.
absl::StatusOr<ModelFile> ImportStableHlo(absl::string_view text);

}  // namespace kiln

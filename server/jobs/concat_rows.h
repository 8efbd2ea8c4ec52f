#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "formats/rows/rows.h"

namespace kiln {

// Joins one or more pieces, with their rejects. A column that a piece lacks is absent from its
// rows.
absl::StatusOr<Rows> ConcatRows(std::vector<Rows> pieces);

}  // namespace kiln

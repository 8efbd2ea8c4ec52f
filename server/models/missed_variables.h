#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/file_access.h"
#include "compiler/import/model_file.h"

namespace kiln {

// Adds to `graph`, a copy of the model's, nodes that restore ModelFile::missed_variables. It finds
// their keys as Python's loader does, in the checkpoint's object graph. Returns the node to run.
absl::StatusOr<std::string> AddMissedRestore(const ModelFile& model, const FileAccess& files,
                                             OpGraph& graph);

}  // namespace kiln

// MetaGraphDef to ModelFile.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "compiler/import/model_file.h"
#include "proto/saved_model.pb.h"

namespace kiln {

// Its assets are in `folder`/assets, and its variables in the checkpoint at `prefix`.
absl::StatusOr<ModelFile> ImportMetaGraph(proto::MetaGraphDef&& meta_graph,
                                          const std::string& folder, const std::string& prefix);

}  // namespace kiln

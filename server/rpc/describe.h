// Graphs and models as clients see them.
#pragma once

#include <functional>
#include <string>

#include "compiler/import/model_file.h"
#include "proto/kiln.pb.h"

namespace kiln {

// If the graph has no such tensor, only the name is known.
v1::TensorSpec DescribeTensor(const OpGraph& graph, const std::string& name);

absl::Status DescribeSignatures(const ModelFile& model,
                                const std::function<absl::Status()>& interrupted,
                                v1::ModelInfo& info);

}  // namespace kiln

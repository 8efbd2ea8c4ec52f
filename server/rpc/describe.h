// Graphs and models as clients see them.
#pragma once

#include <string>

#include "compiler/import/model_file.h"
#include "proto/kiln.pb.h"

namespace kiln {

// If the graph has no such tensor, only the name is known.
v1::TensorSpec DescribeTensor(const OpGraph& graph, const std::string& name);

void DescribeSignatures(const ModelFile& model, v1::ModelInfo& info);

}  // namespace kiln

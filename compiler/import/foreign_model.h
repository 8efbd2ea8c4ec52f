// Models that are one file in a format other than TensorFlow's: TFLite, or StableHLO's text.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "compiler/import/model_file.h"

namespace kiln {

// By its extension, or else by its first bytes.
bool IsForeignModel(const std::string& path);

absl::StatusOr<ModelFile> ImportForeignModel(const std::string& path);

}  // namespace kiln

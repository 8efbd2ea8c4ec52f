// TFLite's FlatBuffers. docs/tflite.md says what they become.
#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "compiler/import/model_file.h"

namespace kiln {

// By the first 8 bytes.
inline bool IsTfLite(absl::string_view start) {
  return start.size() >= 8 && start.substr(4, 4) == "TFL3";
}

// `bytes` must be aligned to 8. Each tensor of a signature's subgraph is a node of that name.
absl::StatusOr<ModelFile> ImportTfLite(absl::string_view bytes);

}  // namespace kiln

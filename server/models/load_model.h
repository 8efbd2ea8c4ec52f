// Makes an imported model ready to run.
#pragma once

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "compiler/import/model_file.h"
#include "server/engine/engine.h"
#include "server/engine/session_state.h"

namespace kiln {

// Both are optional.
struct LoadObserver {
  // Gets the failure of a setup run that is not required.
  std::function<void(const absl::Status&)> on_warning;
  std::function<absl::Status()> interrupted;  // As in RunObserver.
};

// Restores the variables and fills the tables, and returns the state in which to run the model's
// graph. It shares none of them, since unrelated models reuse names. It has the engine's access to
// files, and may also read the model's folder.
absl::StatusOr<std::shared_ptr<SessionState>> LoadModel(Engine& engine, const ModelFile& model,
                                                        const LoadObserver& observer = {});

}  // namespace kiln

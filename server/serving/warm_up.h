#pragma once

#include <functional>

#include "absl/status/status.h"
#include "server/serving/servable.h"

namespace kiln {

// Compiles a version for every device before it takes traffic. It replays the model's warm-up file,
// any of whose requests may fail it. A signature that the file leaves out gets a row of zeros,
// unless running it would change something.
absl::Status WarmUp(const Servable& servable, const std::function<absl::Status()>& interrupted);

}  // namespace kiln

#pragma once

#include "absl/strings/string_view.h"

namespace kiln {

// Whether the program is the daemon when it is called by this file name.
bool IsDaemonName(absl::string_view name);

// The whole of `kilnd`. Returns its exit status.
int DaemonCommand(int argc, char** argv);

}  // namespace kiln

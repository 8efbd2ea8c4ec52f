#pragma once

#include <CLI/CLI.hpp>

#include "absl/status/status.h"

namespace kiln::job_cli {

// Adds `kiln job`. Each of its commands runs when it has been parsed, and sets `outcome`.
void AddCommands(CLI::App& app, absl::Status& outcome);

}  // namespace kiln::job_cli

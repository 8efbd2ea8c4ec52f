// What it takes to share a terminal with a user.
#pragma once

#include <stop_token>
#include <string>

#include "absl/strings/string_view.h"

namespace kiln::job_cli {

bool IsUtf8(absl::string_view text);

// Writes as \xNN each byte that is not UTF-8, or that belongs to a control character or to one
// that reorders text.
std::string Printable(absl::string_view text);

// From now on, the first SIGINT or SIGTERM only requests a stop, and the second ends the process.
// Call it once, before any thread is started.
std::stop_token CatchInterrupts();

// Ends the process by the signal that was caught, so that a shell's loop ends too.
[[noreturn]] void DieOfInterrupt();

}  // namespace kiln::job_cli

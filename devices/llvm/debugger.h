// Tells gdb and perf the names of generated code.
#pragma once

#include <cstddef>
#include <memory>

#include "absl/status/status.h"
#include "devices/llvm/machine_code.h"

namespace kiln {

// Announces a loaded ELF image through GDB's JIT interface, for as long as the result is held. The
// result holds the image. Thread-safe.
std::shared_ptr<void> ShowToDebugger(std::shared_ptr<const char> image, size_t bytes);

// Starts /tmp/perf-PID.map, where perf looks for names, unless this process has already. Only its
// user may read it, and it outlives the process. Thread-safe.
absl::Status OpenPerfMap();
// Does nothing unless the map is open. Thread-safe.
void AddToPerfMap(const MachineCode& code);

}  // namespace kiln

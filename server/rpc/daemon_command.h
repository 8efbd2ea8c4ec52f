#pragma once

namespace kiln {

// All of `kilnd`: parses its flags, serves until a signal, and returns the exit code. Call it
// before any thread is started.
int DaemonCommand(int argc, char** argv);

}  // namespace kiln

// The command-line flags that kilnd and kiln share.
#pragma once

#include <CLI/CLI.hpp>

#include "server/engine/engine_options.h"

namespace kiln {

// Adds a group of flags that fill `options`, which must outlive the parse, and returns it. Inline,
// so that the engine itself does not compile CLI11.
inline CLI::App* AddEngineFlags(CLI::App& app, EngineOptions& options) {
  CLI::App* group = app.add_option_group("Engine");
  group
      ->add_option("--devices", options.devices,
                   "Device0, Device1, ...: each cpu, cpu@CORES (as in cpu@0-3+8) or cpu@nodeN")
      ->type_name("LIST")
      ->capture_default_str();
  group->add_option("--threads", options.threads, "Threads for each set of cores [one per core]")
      ->type_name("N");
  group->add_option("--isa", options.cpu.isa, "Cap the instruction set: avx2 or avx512")
      ->type_name("NAME");
  group->add_flag("--interpret", options.interpret,
                  "Use the slow reference interpreter in place of the JIT");
  group->add_option("--disable-pass", options.cpu.passes.disabled, "Skip an optional compiler pass")
      ->type_name("NAME")
      ->delimiter(',')
      ->allow_extra_args(false);
  group->add_option("--dump", options.cpu.passes.dump_dir, "Write the IR after each pass here")
      ->type_name("DIR");
  group
      ->add_option("--allow-files", options.allow_files, "Let ops read and write under this folder")
      ->type_name("DIR")
      ->allow_extra_args(false);
  return group;
}

}  // namespace kiln

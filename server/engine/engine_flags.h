// The command-line flags that kilnd and kiln share.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "compiler/ops/plugins.h"
#include "server/engine/engine_options.h"

namespace kiln {

// The path in an environment variable, followed by `rest`. Empty unless it is absolute.
inline std::string PathFromEnvironment(const char* variable, const char* rest = "") {
  const char* path = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  return path != nullptr && *path == '/' ? std::string(path) + rest : "";
}

// The commands use the disk unless told not to. The engine's own defaults never do.
inline void AddDiskFlags(CLI::App& group, CpuOptions& options) {
  DiskCacheOptions& cache = options.cache;
  cache.folder = PathFromEnvironment("XDG_CACHE_HOME", "/graphkiln");
  if (cache.folder.empty()) cache.folder = PathFromEnvironment("HOME", "/.cache/graphkiln");
  CLI::Option* folder =
      group.add_option("--cache-dir", cache.folder, "Keep machine code here [~/.cache/graphkiln]")
          ->type_name("DIR")
          ->each([&cache](const std::string& /*folder*/) { cache.required = true; });
  group
      .add_option_function<int>(
          "--cache-mb", [&cache](int megabytes) { cache.bytes = int64_t{megabytes} << 20; },
          "The most machine code to keep there [64]")
      ->type_name("N")
      ->check(CLI::Range(0, 1 << 20).description(""));
  group
      .add_flag_callback(
          "--no-cache", [&cache] { cache.folder.clear(); }, "Keep no machine code on disk")
      ->excludes(folder);

  options.spill_dir = PathFromEnvironment("TMPDIR");
  if (std::error_code ignored; options.spill_dir.empty()) {
    options.spill_dir = std::filesystem::exists("/var/tmp", ignored) ? "/var/tmp" : "/tmp";
  }
  CLI::Option* spill =
      group
          .add_option("--spill-dir", options.spill_dir,
                      "Move weights here once they are packed [$TMPDIR or /var/tmp]")
          ->type_name("DIR")
          ->check(CLI::ExistingDirectory.description(""));
  group
      .add_flag_callback(
          "--no-spill", [&options] { options.spill_dir.clear(); }, "Keep them in memory")
      ->excludes(spill);
}

// A plugin is loaded as the flags are read, and so before any graph is.
inline void AddPluginFlag(CLI::App& group) {
  group
      .add_option_function<std::vector<std::string>>(
          "--plugin",
          [](const std::vector<std::string>& paths) {
            for (const std::string& path : paths) {
              const absl::Status status = LoadPlugin(path);
              if (!status.ok())
                throw CLI::ValidationError("--plugin", std::string(status.message()));
            }
          },
          "Load custom ops from this shared library")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

// Adds a group of flags that fill `options`, which must outlive the parse, and returns it. Inline,
// so that the engine itself does not compile CLI11.
inline CLI::App* AddEngineFlags(CLI::App& app, EngineOptions& options) {
  options.warn = [](const absl::Status& why) { std::cerr << "kiln: " << why.message() << "\n"; };
  CLI::App* group = app.add_option_group("Engine");
  group
      ->add_option(
          "--devices", options.devices,
          "Device0, Device1, ...: each cpu, cpu@CORES (as in cpu@0-3+8), cpu@nodeN, gpu or gpu@N")
      ->type_name("LIST")
      ->capture_default_str();
  group
      ->add_option("--device", options.device,
                   "Pin every node to one of them, as in gpu or Device1")
      ->type_name("NAME");
  group->add_flag_callback(
      "--no-tf32", [&options] { options.tf32 = false; },
      "Keep full float32 in a GPU's products, and NaN in the ReLU after one");
  group->add_option("--threads", options.threads, "Threads for each set of cores [one per core]")
      ->type_name("N");
  group
      ->add_option(
          "--isa", options.cpu.isa,
          "Cap the instruction set: sse2, avx2, avxvnni, avx512, avx512vnni, neon or neondot")
      ->type_name("NAME");
  group->add_flag("--interpret", options.interpret,
                  "Use the slow reference interpreter in place of the JIT");
  group->add_option("--disable-pass", options.cpu.passes.disabled, "Skip an optional compiler pass")
      ->type_name("NAME")
      ->delimiter(',')
      ->allow_extra_args(false);
  group
      ->add_option("--dump", options.cpu.passes.dump_dir,
                   "Write the IR after each pass, LLVM IR and assembly here")
      ->type_name("DIR");
  group->add_flag("--perf-map", options.cpu.perf_map,
                  "Name the kernels for perf, in /tmp/perf-PID.map");
  AddDiskFlags(*group, options.cpu);
  AddPluginFlag(*group);
  group
      ->add_option("--allow-files", options.allow_files, "Let ops read and write under this folder")
      ->type_name("DIR")
      ->allow_extra_args(false);
  return group;
}

}  // namespace kiln

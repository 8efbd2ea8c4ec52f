#include "server/rpc/daemon_command.h"

#include <malloc.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "server/engine/engine_flags.h"
#include "server/rpc/daemon.h"
#include "server/rpc/unix_socket.h"

namespace kiln {
namespace {

// After a signal, calls get kGrace to finish and are then cancelled. Compiling cannot be
// interrupted, so the process ends at kLastMoment whatever is left.
constexpr absl::Duration kGrace = absl::Milliseconds(1500);
constexpr absl::Duration kLastMoment = absl::Milliseconds(2500);

void AddDaemonFlags(CLI::App& app, DaemonOptions& options) {
  app.add_option("--listen", options.listen,
                 "Serve gRPC on HOST:PORT, a loopback PORT or unix:PATH")
      ->type_name("ADDRESS")
      ->capture_default_str();
  app.add_option("--metrics", options.metrics, "Serve Prometheus metrics at ADDRESS/metrics")
      ->type_name("ADDRESS");
  app.add_option("--allow-models", options.allow_models,
                 "Let clients load the models under this folder, and only read them")
      ->type_name("DIR")
      ->allow_extra_args(false);
  app.add_flag("--compress", options.compress, "Send responses with gzip, for a slow network");
  const CLI::Range count(1, 1'000'000);
  app.add_option("--max-graphs", options.graphs.entries, "Registered graphs to keep")
      ->check(count)
      ->capture_default_str();
  app.add_option("--max-sessions", options.sessions.entries, "TensorFlow sessions to keep")
      ->check(count)
      ->capture_default_str();
  app.add_option("--state-dir", options.state_dir, "Run batch jobs, and keep their progress here")
      ->type_name("DIR");
}

// Threads inherit the mask, so this comes before any is started.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// A pipe ends when the last process that holds it does, even one that is killed.
void StopAtEndOfInput() {
  std::thread([] {
    for (char ignored = 0; read(STDIN_FILENO, &ignored, 1) > 0;) continue;
    kill(getpid(), SIGTERM);
  }).detach();
}

// By default, the memory of each large message goes back to the kernel, and faulting it in again
// for the next costs more than the copies do.
void KeepFreedMemory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);  // The most that glibc takes.
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

absl::Status ServeUntilSignal(const EngineOptions& engine_options, const DaemonOptions& options,
                              bool is_private) {
  const sigset_t signals = BlockStopSignals();
  if (is_private) StopAtEndOfInput();
  std::signal(SIGPIPE, SIG_IGN);
  KeepFreedMemory();
  KILN_ASSIGN_OR_RETURN(const auto engine, Engine::Create(engine_options));
  KILN_ASSIGN_OR_RETURN(const auto daemon, Daemon::Start(*engine, options));
  if (!options.metrics.empty()) {
    absl::FPrintF(stderr, "kilnd: metrics at http://%s/metrics\n", daemon->metrics_address());
  }
  absl::FPrintF(stderr, "kilnd: listening on %s\n", daemon->address());

  int received = 0;
  sigwait(&signals, &received);
  absl::FPrintF(stderr, "kilnd: stopping\n");
  if (is_private) RemoveSocketAndFolder(daemon->address());
  std::thread([] {
    absl::SleepFor(kLastMoment);
    std::_Exit(EXIT_SUCCESS);
  }).detach();
  daemon->Stop(kGrace);
  return absl::OkStatus();
}

}  // namespace

int DaemonCommand(int argc, char** argv) {
  CLI::App app("Runs TensorFlow graphs for gRPC clients.", "kilnd");
  DaemonOptions options;
  EngineOptions engine_options;
  AddDaemonFlags(app, options);
  bool is_private = false;
  app.add_flag("--private", is_private,
               "Stop at the end of standard input, and remove the socket's folder if it is empty");
  AddEngineFlags(app, engine_options);
  CLI11_PARSE(app, argc, argv);

  const absl::Status status = ServeUntilSignal(engine_options, options, is_private);
  if (!status.ok()) absl::FPrintF(stderr, "kilnd: %s\n", status.message());
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace kiln

#include "server/rpc/daemon_command.h"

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

namespace kiln {
namespace {

// After a signal, calls get kGrace to finish and are then cancelled. Compiling cannot be
// interrupted, so the process ends at kLastMoment whatever is left.
constexpr absl::Duration kGrace = absl::Milliseconds(1500);
constexpr absl::Duration kLastMoment = absl::Milliseconds(2500);

void AddDaemonFlags(CLI::App& app, DaemonOptions& options) {
  app.add_option("--listen", options.listen, "Serve gRPC on HOST:PORT, or on a loopback PORT")
      ->type_name("ADDRESS")
      ->capture_default_str();
  app.add_option("--metrics", options.metrics, "Serve Prometheus metrics at ADDRESS/metrics")
      ->type_name("ADDRESS");
  const CLI::Range count(1, 1'000'000);
  app.add_option("--max-graphs", options.graphs.entries, "Registered graphs to keep")
      ->check(count)
      ->capture_default_str();
  app.add_option("--max-sessions", options.sessions.entries, "TensorFlow sessions to keep")
      ->check(count)
      ->capture_default_str();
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

absl::Status ServeUntilSignal(const EngineOptions& engine_options, const DaemonOptions& options) {
  const sigset_t signals = BlockStopSignals();
  std::signal(SIGPIPE, SIG_IGN);
  KILN_ASSIGN_OR_RETURN(const auto engine, Engine::Create(engine_options));
  KILN_ASSIGN_OR_RETURN(const auto daemon, Daemon::Start(*engine, options));
  if (!options.metrics.empty()) {
    absl::FPrintF(stderr, "kilnd: metrics at http://%s/metrics\n", daemon->metrics_address());
  }
  absl::FPrintF(stderr, "kilnd: listening on %s\n", daemon->address());

  int received = 0;
  sigwait(&signals, &received);
  absl::FPrintF(stderr, "kilnd: stopping\n");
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
  AddEngineFlags(app, engine_options);
  CLI11_PARSE(app, argc, argv);

  const absl::Status status = ServeUntilSignal(engine_options, options);
  if (!status.ok()) absl::FPrintF(stderr, "kilnd: %s\n", status.message());
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace kiln

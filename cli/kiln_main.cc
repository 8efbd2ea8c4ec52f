// The flags of `kiln`. cli/commands.h has the commands themselves. Called as `kilnd`, the program
// is the daemon.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/synchronization/mutex.h"
#include "cli/client_flags.h"
#include "cli/commands.h"
#include "cli/job/flags.h"
#include "cli/notice.h"
#include "server/engine/engine_flags.h"
#include "server/rpc/daemon_command.h"

namespace kiln {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

void AddModelFlags(CLI::App& command, ModelFlags& flags) {
  command
      .add_option("MODEL", flags.model,
                  "A GraphDef, a SavedModel's folder, or a .meta, .tflite or .mlir file")
      ->required()
      ->type_name("");
  command.add_option("--signature", flags.signature, "Use this signature's keys [serving_default]")
      ->type_name("NAME");
  command.add_option("--tags", flags.tags, "Take the SavedModel's graph with these tags [serve]")
      ->type_name("LIST")
      ->delimiter(',')
      ->allow_extra_args(false);
}

// Each use takes one value, so that MODEL may follow, and a JSON list is not split at its commas.
void AddRepeated(CLI::App& command, const char* flag, const char* syntax,
                 std::vector<std::string>& values, const char* help) {
  command.add_option(flag, values, help)->type_name(syntax)->allow_extra_args(false);
}

void AddSeconds(CLI::App& command, const char* flag, double& seconds, const char* help) {
  command.add_option(flag, seconds, help)->type_name("S")->check([](const std::string& text) {
    double value = 0;
    return absl::SimpleAtod(text, &value) && value >= 0 ? "" : "expected 0 or more seconds";
  });
}

void AddJobFlags(CLI::App& command, JobFlags& job) {
  AddModelFlags(command, job);
  AddRepeated(command, "--feed", "NAME=VALUE", job.feeds,
              "Feed a tensor from a .npy, a .npz, an image, @FILE or a JSON literal");
  AddRepeated(command, "--fetch", "NAME", job.fetches, "Fetch a tensor [the model's outputs]");
  AddRepeated(command, "--target", "NODE", job.targets, "Run a node for its checks alone");
  AddRepeated(command, "--place", "GLOB=DEVICE", job.place,
              "Pin nodes by name, as in 'encoder/*=Device0'");
  command.add_option("--replicas", job.replicas, "Share the feeds' rows among so many devices")
      ->type_name("N")
      ->check(CLI::PositiveNumber.description(""));
}

void AddShapeFlag(CLI::App& command, JobFlags& job) {
  AddRepeated(command, "--shape", "NAME=DIMS", job.shapes,
              "Make up a feed of this shape, as in x=8,224,224,3");
}

void AddRunnerFlags(CLI::App& command, RunnerFlags& runner) {
  CLI::Option* server =
      command.add_option("--server", runner.server, "Run on this kilnd, not here")
          ->type_name("HOST:PORT");
  AddClientFlags(command, server, runner.client);
  for (CLI::Option* flag : AddEngineFlags(command, runner.engine)->get_options()) {
    if (flag->get_name() != "--help") flag->excludes(server);
  }
}

// Each of these adds a command that runs when it has been parsed, and sets `outcome`.
void AddRun(CLI::App& app, RunFlags& flags, absl::Status& outcome) {
  CLI::App& command = *app.add_subcommand("run", "Run a model once");
  AddJobFlags(command, flags.job);
  command.add_option("--out", flags.out, "Write a .npz or .npy file, in place of printing")
      ->type_name("FILE");
  AddSeconds(command, "--timeout", flags.timeout_seconds, "Stop the run after this many seconds");
  AddRunnerFlags(command, flags.runner);
  command.footer("Example: kiln run model.pb --feed image=cat.npy --fetch scores --out out.npz");
  command.callback([&] { outcome = RunCommand(flags); });
}

void AddBench(CLI::App& app, BenchFlags& flags, absl::Status& outcome) {
  CLI::App& command = *app.add_subcommand("bench", "Time a model, making up any missing feeds");
  AddJobFlags(command, flags.job);
  AddShapeFlag(command, flags.job);
  AddSeconds(command, "--seconds", flags.seconds, "Time runs for this long [2]");
  command.add_option("--out", flags.out, "Write the last run's results to a .npz or .npy file")
      ->type_name("FILE");
  command.add_flag("--json", flags.json, "Print first_ms, median_ms, p99_ms and runs as JSON");
  AddRunnerFlags(command, flags.runner);
  command
      .add_flag("--resident", flags.runner.resident,
                "Keep the feeds and results on the GPU, and time no copy")
      ->excludes("--server");
  command.footer("Example: kiln bench model.pb --shape image=8,224,224,3 --threads 4");
  command.callback([&] { outcome = BenchCommand(flags); });
}

void AddProfile(CLI::App& app, ProfileFlags& flags, absl::Status& outcome) {
  CLI::App& command =
      *app.add_subcommand("profile", "Time each kernel, beside the machine's peak rates");
  AddJobFlags(command, flags.job);
  AddShapeFlag(command, flags.job);
  AddSeconds(command, "--seconds", flags.seconds, "Time runs for this long [2]");
  command.add_option("--trace", flags.trace, "Write one run as a trace that Perfetto opens")
      ->type_name("FILE");
  command.add_flag("--all", flags.all, "Do not shorten long lists");
  command.add_flag("--json", flags.json, "Print every kernel and the summary as JSON");
  AddEngineFlags(command, flags.engine);
  command.footer("Example: kiln profile model.pb --shape image=8,224,224,3 --trace run.json");
  command.callback([&] { outcome = ProfileCommand(flags); });
}

void AddInspect(CLI::App& app, ModelFlags& flags, absl::Status& outcome) {
  CLI::App& command = *app.add_subcommand(
      "inspect", "List a model's signatures, inputs, outputs and unsupported ops");
  AddModelFlags(command, flags);
  AddPluginFlag(command);
  command.callback([&] { outcome = InspectCommand(flags); });
}

void AddExplain(CLI::App& app, ExplainFlags& flags, absl::Status& outcome) {
  CLI::App& command =
      *app.add_subcommand("explain", "Show each device's clusters, and why they are apart");
  AddJobFlags(command, flags.job);
  AddShapeFlag(command, flags.job);
  command.add_flag("--all", flags.all, "Do not shorten long lists");
  command.add_option("--html", flags.html, "Run it, and draw it on a page [standard output]")
      ->type_name("FILE")
      ->expected(0, 1)
      ->default_str("-");
  AddEngineFlags(command, flags.engine);
  command.footer(
      "Example: kiln explain model.pb --place 'encoder/*=Device0' --place 'head/*=Device1'");
  command.callback([&] { outcome = ExplainCommand(flags); });
}

void AddCheck(CLI::App& app, CheckFlags& flags, absl::Status& outcome) {
  CLI::App& command =
      *app.add_subcommand("check", "Name the first node that yields NaN or a wrong value");
  AddJobFlags(command, flags.job);
  AddShapeFlag(command, flags.job);
  command.add_option("--against", flags.against, "Compare with the tensors in this .npz")
      ->type_name("FILE");
  command.add_option("--tolerance", flags.tolerance, "The relative error to allow [0.001]")
      ->type_name("X")
      ->check(CLI::Range(0.0, 1.0));
  command.add_flag("--skip-interpreter", flags.skip_interpreter,
                   "Do not compare with the interpreter, which is slow");
  AddEngineFlags(command, flags.engine);
  command.footer("Example: kiln check model.pb --feed image=cat.npy --against tf.npz");
  command.callback([&] { outcome = CheckCommand(flags); });
}

void AddPartition(CLI::App& app, PartitionFlags& flags, absl::Status& outcome) {
  CLI::App& command =
      *app.add_subcommand("partition", "Write a GraphDef in which each cluster is a function");
  command.add_option("MODEL", flags.job.model, "A GraphDef")->required()->type_name("");
  command.add_option("--out", flags.out, "The binary GraphDef to write")
      ->type_name("FILE")
      ->required();
  AddRepeated(command, "--fetch", "NAME", flags.job.fetches, "Keep a tensor [the graph's outputs]");
  AddRepeated(command, "--target", "NODE", flags.job.targets, "Keep a node that is run for effect");
  AddRepeated(command, "--place", "GLOB=DEVICE", flags.job.place, "Pin nodes by name");
  AddEngineFlags(command, flags.engine);
  command.footer("Example: kiln partition model.pb --place 'head/*=Device1' --out split.pb");
  command.callback([&] { outcome = PartitionCommand(flags); });
}

void AddDevices(CLI::App& app, absl::Status& outcome) {
  app.add_subcommand("devices", "List the CPU and the GPUs, or why there is none")->callback([&] {
    outcome = DevicesCommand();
  });
}

void AddHealth(CLI::App& app, HealthFlags& flags, absl::Status& outcome) {
  CLI::App& command = *app.add_subcommand("health", "Succeed if a kilnd is serving");
  CLI::Option* server = command.add_option("--server", flags.server, "The kilnd to ask");
  AddClientFlags(command, server->type_name("HOST:PORT")->required(), flags.client);
  AddSeconds(command, "--timeout", flags.timeout_seconds, "Give up after this many seconds [3]");
  command.callback([&] { outcome = HealthCommand(flags); });
}

int Main(int argc, char** argv) {
  // Debian's Abseil checks every lock for deadlocks, at a cost to every run.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  CLI::App app("Runs TensorFlow graphs without TensorFlow.", "kiln");
  app.set_version_flag("--version", "kiln " KILN_VERSION);
  app.require_subcommand(0, 1);  // Not 1, which would hide the name of a mistyped command.
  app.footer("See `kiln COMMAND --help` for a command's flags.");

  absl::Status outcome;
  RunFlags run;
  BenchFlags bench;
  ProfileFlags profile;
  ModelFlags inspected;
  ExplainFlags explain;
  CheckFlags check;
  PartitionFlags partition;
  HealthFlags health;
  AddRun(app, run, outcome);
  job_cli::AddCommands(app, outcome);
  AddBench(app, bench, outcome);
  AddProfile(app, profile, outcome);
  AddInspect(app, inspected, outcome);
  AddExplain(app, explain, outcome);
  AddCheck(app, check, outcome);
  AddPartition(app, partition, outcome);
  AddDevices(app, outcome);
  AddHealth(app, health, outcome);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kExitUsage;
  }

  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    outcome.Update(absl::DataLossError("could not write to standard output"));
  }
  if (outcome.ok()) return 0;
  Notice("%s: %s", absl::StatusCodeToString(outcome.code()), outcome.message());
  return kExitFailure;
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  const bool is_daemon =
      argc > 0 && kiln::IsDaemonName(std::filesystem::path(argv[0]).filename().string());
  return is_daemon ? kiln::DaemonCommand(argc, argv) : kiln::Main(argc, argv);
}

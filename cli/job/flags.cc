#include "cli/job/flags.h"

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "cli/client_flags.h"
#include "cli/job/commands.h"
#include "cli/job/terminal.h"
#include "server/engine/engine_flags.h"

namespace kiln::job_cli {
namespace {

CLI::Option* AddText(CLI::App& command, const char* flag, const char* syntax, std::string& value,
                     const char* help) {
  return command.add_option(flag, value, help)->type_name(syntax);
}

CLI::Option* AddRepeated(CLI::App& command, const char* flag, const char* syntax,
                         std::vector<std::string>& values, const char* help) {
  return command.add_option(flag, values, help)->type_name(syntax)->allow_extra_args(false);
}

void AddCount(CLI::App& command, const char* flag, int64_t least, int64_t& value,
              const char* help) {
  // CLI11's own conversion would take 010 for eight.
  const auto parse = [flag, least, &value](const std::string& text) {
    if (absl::SimpleAtoi(text, &value) && value >= least) return;
    throw CLI::ValidationError(flag, "expected a whole number from " + std::to_string(least));
  };
  command.add_option_function<std::string>(flag, parse, help)->type_name("N");
}

void AddSpec(CLI::App& command, SpecFlags& spec) {
  AddText(command, "MODEL", "", spec.model,
          "A GraphDef, a SavedModel's folder, or a .meta, .tflite or .mlir file")
      ->required();
  AddText(command, "--signature", "NAME", spec.signature,
          "Use this signature's keys [serving_default]");
  AddRepeated(command, "--tags", "LIST", spec.tags,
              "Take the SavedModel's graph with these tags [serve]")
      ->delimiter(',');
  AddRepeated(command, "--fetch", "NAME", spec.fetches, "Write a tensor [the model's outputs]");

  command.add_option("--input", spec.inputs, "Files, folders and globs, in order")
      ->type_name("PATH")
      ->required();
  AddText(command, "--input-format", "NAME", spec.input_format,
          "npy, npz, tfrecord, csv, jsonl or images [by the files' names]");
  AddRepeated(command, "--bind", "INPUT=COLUMNS", spec.bind,
              "Fill an input from columns, as in dense=I1..I13 or x=a,b,c");
  AddText(command, "--encoding", "NAME", spec.encoding, "Of text files, as in latin1 [utf-8]");
  AddText(command, "--separator", "CHAR", spec.separator,
          "Between CSV cells, as in ';' or tab [as the header shows]");
  AddText(command, "--decimal", "CHAR", spec.decimal, "'.' or ',' [as the numbers show]");
  AddRepeated(command, "--image", "OPTIONS", spec.image,
              "Prepare images, as in size=224x224,range=-1:1,channels=3")
      ->delimiter(',');
  command.add_flag("--skip-bad-rows", spec.skip_bad_rows,
                   "Write bad rows to a rejects file, in place of stopping");

  AddText(command, "--output", "DIR", spec.output, "The folder for the results")->required();
  AddText(command, "--output-format", "NAME", spec.output_format,
          "npy, tfrecord, csv or jsonl [the input's]");
  command.add_flag("--verbatim", spec.verbatim,
                   "Do not escape CSV cells that a spreadsheet would run");
  AddCount(command, "--part-rows", 1, spec.part_rows, "The most rows in one output part [chosen]");
  AddCount(command, "--batch-size", 1, spec.batch_size,
           "Rows in one run [chosen, if rows are independent]");
  AddRepeated(command, "--use-devices", "LIST", spec.devices,
              "Compute only on these, as in Device0,Device2 [the GPUs, or else all]")
      ->delimiter(',');
}

CLI::Option* AddServer(CLI::App& command, Flags& flags) {
  CLI::Option* server =
      AddText(command, "--server", "HOST:PORT", flags.server, "The kilnd that has the job");
  AddClientFlags(command, server, flags.client);
  return server;
}

void AddJson(CLI::App& command, Flags& flags) {
  command.add_flag("--json", flags.json, "Print each status as one line of JSON");
}

void AddJob(CLI::App& command, Flags& flags) {
  AddText(command, "ID", "", flags.id, "As submit and list print it")->required();
  AddServer(command, flags)->required();
}

void AddRun(CLI::App& command, Flags& flags) {
  AddSpec(command, flags.spec);
  AddJson(command, flags);
  CLI::Option* server = AddServer(command, flags)->description("Run on this kilnd, not here");
  AddText(command, "--state-dir", "DIR", flags.state_dir, "Keep progress here [OUTPUT/.kiln]")
      ->excludes(server);
  for (CLI::Option* flag : AddEngineFlags(command, flags.engine)->get_options()) {
    if (flag->get_name() != "--help") flag->excludes(server);
  }
  command.footer("Example: kiln job run model --input 'data/*.csv' --output scores/");
}

void AddSubmit(CLI::App& command, Flags& flags) {
  AddSpec(command, flags.spec);
  AddServer(command, flags)->required();
  AddJson(command, flags);
}

void AddList(CLI::App& command, Flags& flags) {
  AddServer(command, flags)->required();
  AddJson(command, flags);
}

void AddJobAndJson(CLI::App& command, Flags& flags) {
  AddJob(command, flags);
  AddJson(command, flags);
}

void AddResults(CLI::App& command, Flags& flags) {
  AddJob(command, flags);
  AddCount(command, "--offset", 0, flags.offset, "Skip this many rows");
  command.add_flag("--csv", flags.csv, "Print CSV, in place of JSON Lines");
}

struct Command {
  const char* name;
  const char* help;
  void (*add_flags)(CLI::App&, Flags&);
  absl::Status (*run)(const Flags&);
};

constexpr Command kCommands[] = {
    {"run", "Run a job to its end, or go on with an unfinished one", AddRun, Run},
    {"submit", "Hand a job to a kilnd, and print its id", AddSubmit, Submit},
    {"list", "List a kilnd's jobs", AddList, List},
    {"status", "Show how far a job is", AddJobAndJson, ShowStatus},
    {"watch", "Show a job's progress until it ends", AddJobAndJson, Watch},
    {"cancel", "Stop a job, keeping its finished parts", AddJobAndJson, Cancel},
    {"resume", "Go on with a cancelled or failed job", AddJobAndJson, Resume},
    {"results", "Print a job's rows as they are finished", AddResults, Results},
};

}  // namespace

void AddCommands(CLI::App& app, absl::Status& outcome) {
  CLI::App& job = *app.add_subcommand("job", "Run a model over the rows of files, durably");
  job.require_subcommand(0, 1);  // Not 1, which would hide the name of a mistyped command.
  job.callback([&job] {
    if (job.get_subcommands().empty()) throw CLI::RequiredError("A command, such as run,");
  });
  const auto flags = std::make_shared<Flags>();
  for (const Command& command : kCommands) {
    CLI::App& parser = *job.add_subcommand(command.name, command.help);
    command.add_flags(parser, *flags);
    parser.callback([&outcome, &command, flags] {
      const absl::Status status = command.run(*flags);
      outcome = {status.code(), Printable(status.message())};  // It may quote a file.
    });
  }
}

}  // namespace kiln::job_cli

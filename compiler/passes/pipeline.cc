#include "compiler/passes/pipeline.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "base/compile_clock.h"
#include "base/status.h"
#include "compiler/ir/text.h"
#include "compiler/ir/typing.h"
#include "compiler/passes/chain.h"
#include "compiler/passes/fuse.h"

namespace kiln {
namespace {

enum Need : bool { kOptional = false, kRequired = true };

struct Pass {
  const char* name;
  absl::StatusOr<Graph> (*run)(const Graph&, const PassContext&);
  Need need = kOptional;
};

constexpr Pass kPipeline[] = {
    {"drop-empties", DropEmpties, kRequired},
    {"fold", FoldConstants},
    {"simplify", Simplify},
    {"byte-products", FindByteProducts},  // Before scales vanish into float weights.
    {"fold-scales", FoldScales},
    {"layout", AssignLayouts, kRequired},
    {"split-reductions", SplitReductions, kRequired},  // After layout, which makes some.
    {"simplify", Simplify},
    {"fold", FoldConstants},
    {"fold", FoldWeights},  // Last, so that weights are stored only in their final form.
};

constexpr char kChain[] = "chain";

// Writes the stages of one plan as "PLAN-STAGE-NAME" files, which sort in order.
class Dumper {
 public:
  explicit Dumper(std::filesystem::path dir) : dir_(std::move(dir)) {
    static std::atomic<int> plans = 0;
    if (!dir_.empty()) plan_ = plans++;
  }

  absl::Status Write(absl::string_view name, absl::FunctionRef<std::string()> text) {
    if (dir_.empty()) return absl::OkStatus();
    const std::filesystem::path path =
        dir_ / absl::StrFormat("%03d-%02d-%s", plan_, stage_++, name);
    std::ofstream file(path);
    if (file << text() << std::flush) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrFormat("cannot write %s", path.string()));
  }

 private:
  const std::filesystem::path dir_;
  int plan_ = 0;
  int stage_ = 0;
};

}  // namespace

std::vector<std::string> OptionalPasses() {
  std::vector<std::string> names;
  for (const Pass& pass : kPipeline) {
    if (!pass.need && std::ranges::count(names, pass.name) == 0) names.emplace_back(pass.name);
  }
  names.insert(names.end(), {kFusePass, kChain, kWinogradPass, kReplayPass});
  return names;
}

absl::Status Validate(const PassOptions& options) {
  const std::vector<std::string> optional = OptionalPasses();
  for (const std::string& name : options.disabled) {
    if (std::ranges::count(optional, name) > 0) continue;
    return Invalid("expected an optional pass (%s), got \"%s\"", absl::StrJoin(optional, ", "),
                   name);
  }
  std::error_code error;
  if (!options.dump_dir.empty()) std::filesystem::create_directories(options.dump_dir, error);
  return error ? Invalid("cannot create %s: %s", options.dump_dir, error.message())
               : absl::OkStatus();
}

absl::StatusOr<KernelSchedule> RunPipeline(Graph graph, const PassContext& context,
                                           const PassOptions& options) {
  const auto print = [&] { return Print(graph); };
  Dumper dumper(options.dump_dir);
  KILN_RETURN_IF_ERROR(dumper.Write("lower.kir", print));
  for (const Pass& pass : kPipeline) {
    if (!options.Runs(pass.name)) continue;
    KILN_RETURN_IF_ERROR(CompileClock::CheckTimeAndMemory());
    KILN_ASSIGN_OR_RETURN(graph, pass.run(graph, context));
    // Before Verify: broken output matters most.
    KILN_RETURN_IF_ERROR(dumper.Write(std::string(pass.name) + ".kir", print));
    KILN_RETURN_IF_ERROR(Annotate(Verify(graph), pass.name));
  }
  KernelSchedule schedule =
      Fuse(std::move(graph), options.Runs(kFusePass) ? Fusion::kOn : Fusion::kOff);
  if (options.Runs(kChain)) {
    context.own_chains ? context.own_chains(schedule) : FormChains(schedule, context);
  }
  KILN_RETURN_IF_ERROR(dumper.Write("schedule.txt", [&] { return Print(schedule); }));
  return schedule;
}

}  // namespace kiln

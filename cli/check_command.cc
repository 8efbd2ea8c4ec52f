#include <algorithm>
#include <cstdio>
#include <map>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/discrepancy.h"
#include "cli/probe.h"
#include "formats/npz.h"

namespace kiln {
namespace {

// Says what is wrong with the value of the probe's tensor of that number.
using Test = absl::FunctionRef<std::optional<std::string>(size_t, const Tensor&)>;

// What rounding alone does to a tensor on the way must not hide a fault after it.
Leeway LeewayOf(const Probe::Watched& tensor, double tolerance) {
  if (!tensor.aliases.empty() || !tensor.follows_floats) return {.error = tolerance};
  return {.error = tolerance, .noise = tolerance / 1000, .flips = tolerance};
}

class Checker {
 public:
  Checker(const Probe& probe, Observation all, Observation results)
      : probe_(probe), all_(std::move(all)), results_(std::move(results)) {}

  void CheckNan() {
    const auto test = [](size_t /*number*/, const Tensor& value) { return FindNan(value); };
    Report("NaN", "none", all_.values, test);
  }

  // A tensor that has no `expected` value is not compared.
  void CheckAgainst(absl::string_view title, const std::vector<Tensor>& expected,
                    double tolerance) {
    Report(title, "no difference", expected, [&](size_t number, const Tensor& value) {
      const Leeway leeway = LeewayOf(probe_.tensors()[number], tolerance);
      return expected[number].has_value() ? FindDifference(value, expected[number], leeway)
                                          : std::nullopt;
    });
  }

  absl::Status Verdict() const {
    KILN_RETURN_IF_ERROR(results_.outcome);
    KILN_RETURN_IF_ERROR(all_.outcome);
    return failed_ ? absl::FailedPreconditionError("the model failed the check") : absl::OkStatus();
  }

 private:
  struct Finding {
    size_t number;
    std::string text;
  };

  static std::optional<Finding> FindFirst(const Observation& run, Test test) {
    for (size_t i = 0; i < run.values.size(); ++i) {
      if (!run.values[i].has_value()) continue;
      if (std::optional<std::string> text = test(i, run.values[i])) return Finding{i, *text};
    }
    return std::nullopt;
  }

  void Report(absl::string_view title, absl::string_view fine, const std::vector<Tensor>& scope,
              Test test) {
    const std::optional<Finding> anywhere = FindFirst(all_, test);
    const std::optional<Finding> in_results = FindFirst(results_, test);
    const std::optional<Finding>& first = anywhere ? anywhere : in_results;
    if (!first) {
      size_t count = 0;
      for (size_t i = 0; i < scope.size(); ++i) {
        count += scope[i].has_value() && all_.values[i].has_value() ? 1 : 0;
      }
      absl::PrintF("%s: %s in %d tensor%s\n", title, fine, count, count == 1 ? "" : "s");
      return;
    }
    failed_ = true;
    PrintFinding(title, *first);
    if (!anywhere) {
      absl::PrintF(
          "  only when nodes are fused: try --disable-pass, and earlier tensors as --fetch\n");
    } else if (!in_results && results_.outcome.ok()) {
      absl::PrintF("  the results are not affected\n");
    }
  }

  void PrintFinding(absl::string_view title, const Finding& finding) const {
    const std::vector<Probe::Watched>& tensors = probe_.tensors();
    const Probe::Watched& tensor = tensors[finding.number];
    const OpNode& node = probe_.graph().node(tensor.endpoint.node);
    absl::PrintF("%s: first at %s (%s)\n  %s\n", title, tensor.name,
                 tensor.is_feed ? "a feed" : node.op, finding.text);
    if (tensor.is_feed) return;
    for (Endpoint input : node.inputs) {
      const auto source = std::ranges::find(tensors, input, &Probe::Watched::endpoint);
      if (source == tensors.end()) continue;
      const Tensor& value = all_.values[source - tensors.begin()];
      if (value.has_value()) absl::PrintF("  reads %s: %s\n", source->name, SummarizeRange(value));
    }
  }

  const Probe& probe_;
  const Observation all_;
  const Observation results_;
  bool failed_ = false;
};

// One for each of the probe's tensors. Keys are tensors' names, or the names that the job fetches.
absl::StatusOr<std::vector<Tensor>> ReadExpected(const std::string& path, const Probe& probe) {
  KILN_ASSIGN_OR_RETURN(const auto arrays, ReadNpzFile(path));
  const std::map<std::string, Tensor> by_key(arrays.begin(), arrays.end());
  std::vector<Tensor> expected;
  bool any = false;
  for (const Probe::Watched& tensor : probe.tensors()) {
    std::vector<std::string> keys = tensor.aliases;
    keys.push_back(tensor.name);
    if (const auto [node, port] = SplitPort(tensor.name); port == 0) keys.emplace_back(node);
    const auto key = std::ranges::find_if(keys, [&](const auto& k) { return by_key.contains(k); });
    expected.push_back(key != keys.end() ? by_key.at(*key) : Tensor());
    any |= key != keys.end() && !tensor.is_feed;
  }
  if (!any) return Invalid("%s: no key names a tensor that this run computes", path);
  return expected;
}

absl::StatusOr<Observation> Interpret(const Probe& probe, EngineOptions options) {
  options.interpret = true;
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, Engine::Create(options));
  return probe.ObserveAll(*engine);
}

}  // namespace

absl::Status CheckCommand(const CheckFlags& flags) {
  KILN_ASSIGN_OR_RETURN(const Job job, LoadJob(flags.job, MissingFeeds::kMakeUp));
  KILN_ASSIGN_OR_RETURN(const Probe probe, Probe::Create(job));
  std::vector<Tensor> recorded;
  if (!flags.against.empty()) {
    KILN_ASSIGN_OR_RETURN(recorded, ReadExpected(flags.against, probe));
  }
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, Engine::Create(flags.engine));
  KILN_ASSIGN_OR_RETURN(Observation all, probe.ObserveAll(*engine));
  KILN_ASSIGN_OR_RETURN(Observation results, probe.ObserveResults(*engine));
  Checker checker(probe, std::move(all), std::move(results));
  checker.CheckNan();
  if (!recorded.empty()) checker.CheckAgainst(flags.against, recorded, flags.tolerance);
  if (flags.skip_interpreter || flags.engine.interpret) return checker.Verdict();

  std::fflush(stdout);  // The rest may take minutes.
  KILN_ASSIGN_OR_RETURN(const Observation interpreted, Interpret(probe, flags.engine));
  checker.CheckAgainst("Interpreter", interpreted.values, flags.tolerance);
  KILN_RETURN_IF_ERROR(checker.Verdict());
  return Annotate(interpreted.outcome, "only in the interpreter");
}

}  // namespace kiln

// The targets over graphs:
//
//   graphdef   mutated bytes, as a GraphDef and as a MetaGraph, as far as partitioning
//   graphs     mutated structure, run on the interpreter, whose every access the sanitizers see
//   kernels    the same through the JIT, between guard pages, and compared with the interpreter
//   tflite, stablehlo   mutated bytes, with each signature run on the interpreter
#include <algorithm>
#include <atomic>
#include <filesystem>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "compiler/import/graph_def.h"
#include "compiler/import/meta_graph.h"
#include "compiler/import/stablehlo/stablehlo.h"
#include "compiler/import/tflite/tflite.h"
#include "compiler/ir/cost.h"
#include "compiler/ops/bound_op.h"
#include "proto/graph_codec.h"
#include "proto/parse_budget.h"
#include "server/engine/session.h"
#include "server/models/op_survey.h"
#include "server/models/row_independence.h"
#include "tests/devices/guard_pages.h"
#include "tests/fuzz/dice.h"
#include "tests/fuzz/graph_mutator.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/shortage.h"
#include "tests/fuzz/targets.h"

namespace kiln {
namespace {

constexpr double kMaxOperations = 3e5;

// Declines work that is valid but slow, so that a timeout is a finding.
class FrugalDevice final : public Device {
 public:
  explicit FrugalDevice(std::unique_ptr<Device> device) : device_(std::move(device)) {}

  std::string type() const override { return device_->type(); }
  bool runs_loops() const override { return device_->runs_loops(); }
  double Estimate(const Graph& cluster) const override { return device_->Estimate(cluster); }
  absl::StatusOr<std::unique_ptr<Executable>> Compile(Graph cluster) override {
    if (CountOperations(cluster) > kMaxOperations) return absl::DeadlineExceededError("too slow");
    return device_->Compile(std::move(cluster));
  }

 private:
  const std::unique_ptr<Device> device_;
};

Engine& NewEngine(bool interpret) {
  EngineOptions options;
  options.threads = 1;
  options.interpret = interpret;
  std::vector<Lane> lanes = NewLanes(options).value();
  for (Lane& lane : lanes) lane.device = std::make_unique<FrugalDevice>(std::move(lane.device));
  return *new Engine(std::move(lanes));
}

Engine& Interpreter() {
  static Engine& engine = NewEngine(/*interpret=*/true);
  return engine;
}

Engine& Jit() {
  static Engine& engine = NewEngine(/*interpret=*/false);
  return engine;
}

struct Run {
  ProgramSpec spec;
  std::vector<Tensor> feeds;
  int64_t shortage = INT64_MAX;
};

template <typename T>
const T* FindAttr(const OpNode& node, const char* name) {
  const auto found = node.attrs.find(name);
  return found == node.attrs.end() ? nullptr : std::get_if<T>(&found->second);
}

std::vector<Run> RunsOf(const OpGraph& graph) {
  std::vector<Run> runs;
  Run fed;
  for (OpId id = 0; id < graph.size(); ++id) {
    const OpNode& node = graph.node(id);
    const auto* value = FindAttr<Tensor>(node, "value");
    if (value != nullptr && node.attrs.contains(kFedAttr)) {
      fed.spec.feeds.push_back(node.name);
      fed.feeds.push_back(*value);
    }
  }
  for (OpId id = 0; id < graph.size(); ++id) {
    const OpNode& node = graph.node(id);
    if (node.op != kRunOp) continue;
    ProgramSpec& spec = runs.emplace_back(fed).spec;
    if (const auto* checks = FindAttr<int64_t>(node, kShortageAttr)) runs.back().shortage = *checks;
    for (const Endpoint input : node.inputs) spec.fetches.push_back(graph.NameOf(input));
    for (const OpId target : node.control_inputs) spec.targets.push_back(graph.node(target).name);
  }
  return runs;
}

using Outcome = absl::StatusOr<std::vector<Tensor>>;

Outcome Perform(Session& session, const Run& run) {
  const Shortage shortage(run.shortage);
  KILN_ASSIGN_OR_RETURN(const auto program, session.Prepare(run.spec));
  std::vector<TensorType> rows;
  for (const Tensor& feed : run.feeds) {
    rows.push_back(
        {feed.dtype(), Pick(feed.dims(), AxisRange(std::min(feed.rank(), 1), feed.rank()))});
  }
  CheckRowsAreIndependent(*program, rows).IgnoreError();  // As a server asks, before it batches.

  const absl::Time end = absl::Now() + fuzz_patience;
  const auto late = [&] {
    return absl::Now() < end ? absl::OkStatus() : absl::DeadlineExceededError("");
  };
  return program->Fetch(run.feeds, {.interrupted = late});
}

// The results of every run, or the first error. Later runs go ahead after an error, as clients' do.
Outcome PerformAll(Engine& engine, const std::shared_ptr<const OpGraph>& graph) {
  Session session(engine, graph, engine.NewSessionState(/*isolated=*/true));
  std::vector<Tensor> results;
  absl::Status status;
  for (const Run& run : RunsOf(*graph)) {
    const Outcome outcome = Perform(session, run);
    if (absl::IsInternal(outcome.status()) || absl::IsDeadlineExceeded(outcome.status())) {
      return outcome;
    }
    status.Update(outcome.status());
    if (outcome.ok()) results.insert(results.end(), outcome->begin(), outcome->end());
  }
  KILN_RETURN_IF_ERROR(status);
  for (const Tensor& result : results) PrintElements(result, result.size());  // Reads each element.
  return results;
}

absl::StatusOr<std::shared_ptr<const OpGraph>> Import(absl::string_view input) {
  KILN_ASSIGN_OR_RETURN(OpGraph graph, ImportGraphBytes(input));
  return std::make_shared<const OpGraph>(std::move(graph));
}

OpSurvey SurveyAll(const OpGraph& graph) {
  std::vector<OpId> nodes(graph.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  return SurveyOps(graph, nodes);
}

int64_t CostOfOneMoreNode(ParseBudget& budget) {
  const int64_t before = LiveBytes();
  KILN_CHECK(budget.Add(absl::string_view("\n\0", 2)).ok());
  return LiveBytes() - before;
}

// The budget must not lose its place in a message that protobuf accepts.
void CheckBudget(absl::string_view input) {
  proto::GraphDef graph;
  if (!graph.ParseFromArray(input.data(), static_cast<int>(input.size()))) return;
  ParseBudget budget(proto::GraphDef::descriptor());
  ParseBudget fresh(proto::GraphDef::descriptor());
  KILN_CHECK(budget.Add(input).ok());
  KILN_CHECK(CostOfOneMoreNode(budget) == CostOfOneMoreNode(fresh));
}

absl::Status Prepare(absl::string_view input) {
  CheckBudget(input);
  if (proto::MetaGraphDef meta; meta.ParseFromArray(input.data(), static_cast<int>(input.size()))) {
    ImportMetaGraph(std::move(meta), "folder", "prefix").IgnoreError();
  }
  KILN_ASSIGN_OR_RETURN(const auto graph, Import(input));
  SurveyAll(*graph);
  for (const Run& run : RunsOf(*graph)) {
    KILN_RETURN_IF_ERROR(Program::Create(Interpreter(), graph, run.spec).status());
  }
  return absl::OkStatus();
}

absl::Status Interpret(absl::string_view input) {
  KILN_ASSIGN_OR_RETURN(const auto graph, Import(input));
  return PerformAll(Interpreter(), graph).status();
}

// Whether nothing in it rounds or is random, so that every engine must give the same bits.
bool IsExact(const OpGraph& graph) {
  for (OpId id = 0; id < graph.size(); ++id) {
    const absl::StatusOr<BoundOp> op = Bind(graph.node(id));
    const auto rounds = [](const Port& port) {
      return IsFloat(port.dtype) || IsComplex(port.dtype);
    };
    if (op.ok() && std::ranges::any_of(op->outputs, rounds)) return false;
  }
  return graph.library() == nullptr && !SurveyAll(graph).has_effects;
}

absl::Status Compile(absl::string_view input) {
  KILN_ASSIGN_OR_RETURN(auto graph, Import(input));
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> expected, PerformAll(Interpreter(), graph));
  const GuardPages guard(input.size() % 4 == 0 ? GuardPages::Side::kStart : GuardPages::Side::kEnd);
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> actual, PerformAll(Jit(), graph));
  if (IsExact(*graph)) KILN_CHECK(std::ranges::equal(actual, expected, Identical));
  return absl::OkStatus();
}

absl::Status RunSignatures(const absl::StatusOr<ModelFile>& model) {
  KILN_RETURN_IF_ERROR(model.status());
  Session session(Interpreter(), model->graph, Interpreter().NewSessionState(/*isolated=*/true));
  for (const SetupRun& setup : model->setup) {
    KILN_RETURN_IF_ERROR(Perform(session, {.spec = {.targets = {setup.target}}}).status());
  }
  for (const auto& [name, signature] : model->signatures) {
    Run run;
    for (const auto& [key, input] : signature.inputs) {
      Dims dims = input.shape.dims.value_or(Dims());
      std::ranges::replace(dims, -1, 2);
      run.spec.feeds.push_back(input.name);
      run.feeds.push_back(
          Recast(Tensor::FromInts({DType::kI32, {3}}, {1, 0, 2}), {input.dtype, dims}));
      if (!run.feeds.back().has_value()) return Invalid("there is no feed of this type");
    }
    for (const auto& [key, output] : signature.outputs) run.spec.fetches.push_back(output.name);
    KILN_RETURN_IF_ERROR(Perform(session, run).status());
  }
  return absl::OkStatus();
}

absl::Status RunTfLite(absl::string_view input) {
  return RunSignatures(ImportTfLite(std::string(input)));
}
absl::Status RunStableHlo(absl::string_view input) { return RunSignatures(ImportStableHlo(input)); }

std::vector<std::string> KeptInputs(const std::string& target) {
  std::vector<std::string> inputs;
  for (const auto& file : std::filesystem::directory_iterator(KILN_FUZZ_INPUTS "/" + target))
    inputs.push_back(BytesAt(file.path()));
  return inputs;
}

std::vector<std::string> GraphSeeds() {
  std::vector<std::string> seeds;
  for (const OpInfo& op : AllOps()) seeds.push_back(SerializeGraphDef(GraphOfOp(op, seeds.size())));
  return seeds;
}

std::vector<std::string> FileSeeds() {
  const proto::GraphDef graph = GraphOfOp(*FindOp("Conv2D"), 1);
  proto::MetaGraphDef meta;
  *meta.mutable_graph_def() = graph;
  const std::string& name = graph.node(0).name();
  meta.mutable_saver_def()->set_filename_tensor_name(name);
  meta.mutable_saver_def()->set_restore_op_name(name);
  (*meta.mutable_collection_def())["legacy_init_op"].mutable_node_list()->add_value(name);
  meta.add_asset_file_def()->mutable_tensor_info()->set_name(name);
  proto::SignatureDef& signature = (*meta.mutable_signature_def())["serving_default"];
  (*signature.mutable_inputs())["x"].set_name(name);
  (*signature.mutable_outputs())["y"].mutable_composite_tensor()->add_components()->set_name(name);
  return {SerializeGraphDef(graph), graph.DebugString(), meta.SerializeAsString()};
}

std::string Mutate(absl::string_view input, uint32_t seed, const ByteMutator& bytes) {
  proto::GraphDef graph = ParseGraphDef(input).value_or(proto::GraphDef());
  MutateGraph(graph, seed, bytes);
  return SerializeGraphDef(graph);
}

}  // namespace

FuzzTarget GraphDefTarget() { return {"graphdef", Prepare, FileSeeds}; }
FuzzTarget GraphsTarget() { return {"graphs", Interpret, GraphSeeds, Mutate}; }
FuzzTarget KernelsTarget() { return {"kernels", Compile, GraphSeeds, Mutate}; }
FuzzTarget TfLiteTarget() {
  return {"tflite", RunTfLite, [] { return KeptInputs("tflite"); }};
}
FuzzTarget StableHloTarget() {
  return {"stablehlo", RunStableHlo, [] { return KeptInputs("stablehlo"); }};
}

}  // namespace kiln

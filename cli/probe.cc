#include "cli/probe.h"

#include <algorithm>
#include <set>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/graph/function.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/expand.h"
#include "compiler/partition/instantiate.h"
#include "compiler/partition/prune.h"
#include "server/models/load_model.h"

namespace kiln {
namespace {

void Seed(OpNode& node) {
  const OpInfo* op = FindOp(node.op);
  if (op == nullptr || std::ranges::count(op->signature.attrs, "seed2", &AttrSpec::name) == 0)
    return;
  const auto is_unset = [&](const char* name) {
    const auto* seed =
        std::get_if<int64_t>(&node.attrs.try_emplace(name, int64_t{0}).first->second);
    return seed != nullptr && *seed == 0;
  };
  if (is_unset("seed") && is_unset("seed2")) node.attrs["seed"] = node.attrs["seed2"] = int64_t{1};
}

absl::StatusOr<std::shared_ptr<const OpGraph>> Seeded(const OpGraph& graph) {
  auto seeded = std::make_shared<OpGraph>();
  for (OpId id = 0; id < graph.size(); ++id) {
    OpNode node = graph.node(id);
    Seed(node);
    KILN_RETURN_IF_ERROR(seeded->Add(std::move(node)).status());
  }
  if (graph.library() == nullptr) return seeded;
  auto library = std::make_shared<FunctionLibrary>(*graph.library());
  for (auto& [name, function] : library->functions) {
    auto copy = std::make_shared<FunctionTemplate>(*function);
    for (FunctionTemplate::Node& each : copy->nodes) Seed(each.node);
    function = std::move(copy);
  }
  seeded->set_library(std::move(library));
  return seeded;
}

// A dead tensor cannot be fetched. This adds a Merge of it with a constant, which can: its second
// output is 0 if the first is the tensor's value.
absl::StatusOr<OpId> AddGuard(OpGraph& graph, Endpoint tensor) {
  KILN_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(graph.node(tensor.node), tensor.port));
  KILN_ASSIGN_OR_RETURN(const Tensor empty, Tensor::Allocate({dtype, {0}}));
  const std::string name = absl::StrCat("_probe", graph.size());
  KILN_ASSIGN_OR_RETURN(
      const OpId other,
      graph.Add(
          {.name = name + "/else", .op = "Const", .attrs = {{"dtype", dtype}, {"value", empty}}}));
  return graph.Add({.name = name,
                    .op = "Merge",
                    .inputs = {tensor, {other}},
                    .attrs = {{"T", dtype}, {"N", int64_t{2}}}});
}

}  // namespace

absl::StatusOr<Probe> Probe::Create(const Job& job) {
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<const OpGraph> seeded, Seeded(*job.graph));
  KILN_ASSIGN_OR_RETURN(const Cut given,
                        FindCut(*seeded, job.spec.feeds, job.spec.fetches, job.spec.targets));
  KILN_ASSIGN_OR_RETURN(const CutGraph expanded, Expand(seeded, given));
  const OpGraph& graph = *expanded.graph;
  const Cut& cut = expanded.cut;

  Probe probe(job);
  probe.graph_ = expanded.graph;
  probe.spec_ = {.place = job.spec.place, .soft_placement = true};
  for (OpId target : cut.targets) probe.spec_.targets.push_back(graph.node(target).name);
  for (size_t i = 0; i < cut.feeds.size(); ++i) {
    probe.spec_.feeds.push_back(graph.NameOf(cut.feeds[i]));
    probe.tensors_.push_back({cut.feeds[i], seeded->NameOf(given.feeds[i]), {}, /*is_feed=*/true});
  }
  const std::vector<OpId> needed = NeededNodes(graph, cut);
  // An output that nothing reads may be scratch space, whose contents TensorFlow leaves open.
  std::set<Endpoint> computed(cut.fetches.begin(), cut.fetches.end());
  for (OpId id : needed)
    computed.insert(graph.node(id).inputs.begin(), graph.node(id).inputs.end());
  for (Endpoint feed : cut.feeds) computed.erase(feed);
  std::vector<bool> follows_floats(graph.size());
  for (OpId id : needed) {
    KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(graph.node(id)));
    follows_floats[id] = std::ranges::any_of(op.inputs, IsFloat, &Port::dtype) ||
                         std::ranges::any_of(graph.node(id).inputs, [&](Endpoint x) -> bool {
                           return follows_floats[x.node];
                         });
    probe.has_branches_ |= op.Has(kRoutesDeadness);
    for (int port = 0; port < op.outputs.size(); ++port) {
      const Endpoint output{id, port};
      if (IsHandle(op.outputs[port].dtype) || !computed.contains(output)) continue;
      Watched& watched = probe.tensors_.emplace_back(Watched{
          .endpoint = output, .name = graph.NameOf(output), .follows_floats = follows_floats[id]});
      for (size_t i = 0; i < cut.fetches.size(); ++i) {
        if (cut.fetches[i] == output) watched.aliases.push_back(job.fetch_names[i]);
      }
    }
  }
  return probe;
}

absl::StatusOr<Observation> Probe::ObserveAll(Engine& engine) const {
  return Observe(engine, /*all=*/true);
}

absl::StatusOr<Observation> Probe::ObserveResults(Engine& engine) const {
  return Observe(engine, /*all=*/false);
}

absl::StatusOr<Observation> Probe::Observe(Engine& engine, bool all) const {
  const bool guarded = all && has_branches_;
  auto graph = std::make_shared<OpGraph>(*graph_);
  ProgramSpec spec = spec_;
  std::vector<size_t> positions;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (tensors_[i].is_feed || (!all && tensors_[i].aliases.empty())) continue;
    positions.push_back(i);
    if (guarded) {
      KILN_ASSIGN_OR_RETURN(const OpId guard, AddGuard(*graph, tensors_[i].endpoint));
      for (const int port : {0, 1}) spec.fetches.push_back(graph->NameOf({guard, port}));
    } else {
      spec.fetches.push_back(tensors_[i].name);
    }
  }
  KILN_ASSIGN_OR_RETURN(auto state, LoadModel(engine, job_->file));
  KILN_ASSIGN_OR_RETURN(const auto program, Program::Create(engine, graph, spec, std::move(state)));
  std::vector<Tensor> fetched(spec.fetches.size());
  const auto keep = [&](Fetched result) { fetched[result.index] = std::move(result.value); };
  Observation seen{job_->feeds, program->Run(job_->feeds, {.on_fetch = keep})};

  seen.values.resize(tensors_.size());
  for (size_t i = 0; i < positions.size(); ++i) {
    if (!guarded) {
      seen.values[positions[i]] = fetched[i];
    } else if (const Tensor& side = fetched[2 * i + 1]; side.has_value() && side.IntAt(0) == 0) {
      seen.values[positions[i]] = fetched[2 * i];
    }
  }
  return seen;
}

}  // namespace kiln

#include "server/models/op_survey.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "base/status.h"
#include "compiler/ops/attr_reader.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/instantiate.h"
#include "compiler/partition/prune.h"

namespace kiln {
namespace {

// Naming a variable or a table, which is stateful too, changes nothing.
bool HasEffect(const BoundOp& op) {
  const auto resources = [](const std::vector<Port>& ports) {
    return std::ranges::count(ports, DType::kResource, &Port::dtype);
  };
  return op.Has(kStateful) && (resources(op.inputs) > 0 || resources(op.outputs) == 0);
}

class Surveyor {
 public:
  explicit Surveyor(const OpGraph& graph) : graph_(graph) {}

  OpSurvey Survey(absl::Span<const OpId> nodes) && {
    for (OpId id : nodes) Visit(graph_.node(id), "");
    for (; !pending_.empty(); pending_.pop_front()) {
      const auto& [name, function] = pending_.front();
      const Cut cut{
          .feeds = function->args, .fetches = function->results, .targets = function->targets};
      for (OpId id : NeededNodes(*function->graph, cut)) Visit(function->graph->node(id), name);
    }
    return std::move(survey_);
  }

 private:
  void Visit(const OpNode& node, const std::string& function) {
    const absl::Status status = Check(node);
    if (status.ok()) return;
    Refusal& refusal = survey_.refusals[{node.op, status.code()}];
    if (refusal.count++ > 0) return;
    refusal.first =
        function.empty() ? status : Annotate(status, "function " + absl::CEscape(function));
  }

  absl::Status Check(const OpNode& node) {
    if (const std::optional<FunctionRef> callee = CalleeOf(graph_.library().get(), node)) {
      return Blame(node, Follow(*callee));
    }
    KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(node));
    survey_.has_effects |= HasEffect(op);
    survey_.squeezes_blindly |= node.op == "Squeeze" && AttrReader(op).Ints("squeeze_dims").empty();
    absl::Status status;
    for (const auto& [name, attr] : op.attrs) {
      if (const auto* ref = std::get_if<FunctionRef>(&attr)) status.Update(Follow(*ref));
      if (const auto* refs = std::get_if<std::vector<FunctionRef>>(&attr)) {
        for (const FunctionRef& ref : *refs) status.Update(Follow(ref));
      }
    }
    return Blame(node, status);
  }

  // By name alone, since a recursive function may have endless instances.
  absl::Status Follow(const FunctionRef& ref) {
    if (!seen_.insert(ref.name).second) return absl::OkStatus();
    KILN_ASSIGN_OR_RETURN(auto function, Instantiate(graph_.library(), ref));
    pending_.emplace_back(ref.name, std::move(function));
    return absl::OkStatus();
  }

  const OpGraph& graph_;
  absl::flat_hash_set<std::string> seen_;
  std::deque<std::pair<std::string, std::shared_ptr<const Function>>> pending_;
  OpSurvey survey_;
};

}  // namespace

OpSurvey SurveyOps(const OpGraph& graph, absl::Span<const OpId> nodes) {
  return Surveyor(graph).Survey(nodes);
}

}  // namespace kiln

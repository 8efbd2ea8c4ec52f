// An abstract run of the graph on a batch whose size is a prime. Each op is lowered for the real
// shapes, and its primitives show whether it keeps rows apart. A value that mixes them is harmless
// until it reaches a fetch, or if the caller cares, a check.
//
// The batch size only ever becomes extents that are multiples of it, so what holds for the prime
// holds for any size but 1, an axis that a Squeeze may take away. A size of the model's own that
// the prime divides can only cause a refusal, except for a batch size that is written into the
// graph. Hence two primes must agree, of several.
#include "compiler/batching/independence.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/batching/row_rules.h"
#include "compiler/ops/attr_reader.h"
#include "compiler/partition/expand.h"
#include "compiler/partition/instantiate.h"
#include "compiler/partition/prune.h"

namespace kiln {
namespace {

using enum RowValue::Kind;

constexpr int64_t kPrimes[] = {211, 223, 227, 229};
constexpr int kPrimesToAgree = 2;
constexpr int kMaxDepth = 16;
constexpr int64_t kMaxVisits = int64_t{1} << 21;

absl::Status Refusal(const OpNode& node, absl::string_view why) { return Mixed(node, why).why; }

// A choice made by a mixed value, or by the batch size, makes whatever is chosen mixed.
RowValues ChosenBy(const OpNode& node, const RowValue& choice, RowValues values) {
  if (choice.Is(kMixed)) std::ranges::fill(values, RowValue{.kind = kMixed, .why = choice.why});
  if (choice.counts_rows) std::ranges::fill(values, Mixed(node, "the batch size decides it"));
  return values;
}

// Whether the result of `node`, if it is mixed, is still true of a batch only if it is of each row.
bool IsAllRows(const OpNode& node, const RowValues& inputs) {
  return (node.op == "All" || node.op == "LogicalAnd" || node.op == "Identity") &&
         std::ranges::all_of(
             inputs, [](const RowValue& input) { return !input.Is(kMixed) || input.is_all_rows; });
}

class RowWalker {
 public:
  RowWalker(int64_t batch, BatchChecks checks) : batch_(batch), checks_(checks) {}

  // Fails if a node changes state that later rows could see.
  absl::StatusOr<RowValues> Walk(const OpGraph& graph, const Cut& cut, const RowValues& feeds) {
    absl::flat_hash_map<Endpoint, RowValue> values;
    std::vector<bool> dead(graph.size());
    for (size_t i = 0; i < feeds.size(); ++i) values[cut.feeds[i]] = feeds[i];
    for (OpId id : NeededNodes(graph, cut)) {
      const OpNode& node = graph.node(id);
      if (++visits_ > kMaxVisits) return Refusal(node, "the graph is too large to follow");
      KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(node));
      RowValues inputs;
      for (Endpoint input : node.inputs) inputs.push_back(values[input]);
      dead[id] =
          !op.Has(kSurvivesDeadness) &&
          (std::ranges::count(inputs, kDead, &RowValue::kind) > 0 ||
           std::ranges::any_of(node.control_inputs, [&](OpId other) { return dead[other]; }));
      RowValues outputs(op.outputs.size(), {.kind = kDead});
      if (!dead[id]) {
        KILN_ASSIGN_OR_RETURN(outputs, Visit(graph, id, op, inputs));
      }
      for (int port = 0; port < outputs.size(); ++port)
        values.try_emplace({id, port}, outputs[port]);
    }
    RowValues fetched;
    for (Endpoint fetch : cut.fetches) fetched.push_back(values[fetch]);
    // Deadness also travels by control edges, so such a choice can steer any Merge.
    if (!unsteady_switch_.ok())
      fetched.assign(fetched.size(), {.kind = kMixed, .why = unsteady_switch_});
    return fetched;
  }

 private:
  absl::StatusOr<RowValues> Visit(const OpGraph& graph, OpId id, const BoundOp& op,
                                  const RowValues& inputs) {
    const OpNode& node = graph.node(id);
    if (node.op == "_Loop") return Loop(graph, node, op, inputs);
    if (op.attrs.contains("then_branch") || op.attrs.contains("branches")) {
      return Branch(graph, node, op, inputs);
    }
    if (op.Has(kRoutesDeadness)) {
      return op.Has(kSurvivesDeadness) ? Merge(node, inputs) : Switch(node, op, inputs);
    }
    const bool calls = op.attrs.contains("f") || op.attrs.contains("body");
    const bool writes =
        op.Has(kStateful) && !HasRowRule(node) &&
        (op.outputs.empty() || std::ranges::count(op.inputs, DType::kResource, &Port::dtype) > 0);
    if (op.is_host() && (calls || writes)) return Refusal(node, "it may change the model's state");

    if (node.op == "Assert" || node.op.starts_with("CheckNumerics")) {
      KILN_RETURN_IF_ERROR(MayDecideFailure(node, inputs[0]));
      ++checks_seen_;
    }

    const auto mixed = std::ranges::find(inputs, kMixed, &RowValue::kind);
    RowValues outputs = mixed != inputs.end() ? RowValues(op.outputs.size(), *mixed)
                        : op.is_host()        ? RowsOfHostOp(node, op, inputs, batch_)
                                              : RowsOfLoweredOp(graph, id, op, inputs, batch_);
    for (RowValue& output : outputs)
      output.is_all_rows = output.Is(kMixed) && IsAllRows(node, inputs);
    return outputs;
  }

  absl::Status MayDecideFailure(const OpNode& node, const RowValue& value,
                                bool passes_if_true = true) const {
    if (checks_ == BatchChecks::kIgnore || !value.Is(kMixed) ||
        (value.is_all_rows && passes_if_true)) {
      return absl::OkStatus();
    }
    return Refusal(node,
                   absl::StrCat("it depends on the whole batch, through ", value.why.message()));
  }

  RowValues Switch(const OpNode& node, const BoundOp& op, const RowValues& inputs) {
    const RowValue& choice = inputs[1];
    RowValues outputs = ChosenBy(node, choice, RowValues(op.outputs.size(), inputs[0]));
    if (choice.Is(kMixed) || choice.counts_rows) {
      unsteady_switch_.Update(ChosenBy(node, choice, RowValues(1))[0].why);
    } else if (choice.known.has_value() && choice.known.dtype() == DType::kBool &&
               choice.known.size() == 1 && outputs.size() == 2) {
      outputs[choice.known.IntAt(0) != 0 ? 0 : 1] = {.kind = kDead};
    }
    return outputs;
  }

  static RowValues Merge(const OpNode& node, const RowValues& inputs) {
    RowValue merged{.kind = kDead};
    for (const RowValue& input : inputs) merged = Either(node, merged, input);
    return {merged, merged.Is(kDead) ? merged : RowValue{.type = {DType::kI32}}};
  }

  absl::StatusOr<RowValues> Branch(const OpGraph& graph, const OpNode& node, const BoundOp& op,
                                   const RowValues& inputs) {
    const AttrReader attrs(op);
    const RowValue& choice = inputs[0];
    std::vector<FunctionRef> branches = attrs.HasAttr("branches")
                                            ? attrs.Get<std::vector<FunctionRef>>("branches")
                                            : std::vector{attrs.Get<FunctionRef>("else_branch"),
                                                          attrs.Get<FunctionRef>("then_branch")};
    if (branches.empty()) return Refusal(node, "it has no branch");
    if (branches.size() == 2 && choice.known.has_value() &&
        choice.type == TensorType{DType::kBool}) {
      branches = {branches[choice.known.IntAt(0) != 0 ? 1 : 0]};
    }
    RowValues outputs(op.outputs.size(), {.kind = kDead});
    for (const FunctionRef& branch : branches) {
      const int64_t checks_before = checks_seen_;
      KILN_ASSIGN_OR_RETURN(const RowValues results,
                            Call(graph, node, branch, {inputs.begin() + 1, inputs.end()}));
      if (checks_seen_ > checks_before) {
        KILN_RETURN_IF_ERROR(MayDecideFailure(node, choice, &branch == &branches.front()));
      }
      if (results.size() != outputs.size()) return Refusal(node, "its branches do not fit it");
      for (size_t i = 0; i < results.size(); ++i) outputs[i] = Either(node, outputs[i], results[i]);
    }
    return ChosenBy(node, choice, std::move(outputs));
  }

  // Each round only loses facts, so a fixed point comes soon.
  absl::StatusOr<RowValues> Loop(const OpGraph& graph, const OpNode& node, const BoundOp& op,
                                 const RowValues& inputs) {
    RowValues args(inputs.begin() + 1, inputs.end());
    const size_t carried = op.outputs.size();
    const int64_t checks_before = checks_seen_;
    while (true) {
      KILN_ASSIGN_OR_RETURN(const RowValues results,
                            Call(graph, node, AttrReader(op).Get<FunctionRef>("turn"), args));
      if (results.size() != 1 + carried) return Refusal(node, "its turn does not fit it");
      bool settled = true;
      for (size_t i = 0; i < carried; ++i) {
        RowValue next = Either(node, args[i], results[1 + i]);
        settled &= SameFacts(next, args[i]);
        args[i] = std::move(next);
      }
      if (!settled) continue;
      if (checks_seen_ > checks_before) {
        KILN_RETURN_IF_ERROR(MayDecideFailure(node, inputs[0], /*passes_if_true=*/false));
        KILN_RETURN_IF_ERROR(MayDecideFailure(node, results[0], /*passes_if_true=*/false));
      }
      args.resize(carried);
      return ChosenBy(node, inputs[0], ChosenBy(node, results[0], std::move(args)));
    }
  }

  absl::StatusOr<RowValues> Call(const OpGraph& graph, const OpNode& node, const FunctionRef& ref,
                                 const RowValues& args) {
    if (depth_ == kMaxDepth) return Refusal(node, "its calls nest too deeply to follow");
    KILN_ASSIGN_OR_RETURN(const auto function, Instantiate(graph.library(), ref));
    if (function->args.size() != args.size()) return Refusal(node, "its function does not fit it");
    KILN_ASSIGN_OR_RETURN(Cut cut, CutOf(*function));
    KILN_ASSIGN_OR_RETURN(const CutGraph body, Expand(function->graph, std::move(cut)));
    ++depth_;
    absl::StatusOr<RowValues> results = Walk(*body.graph, body.cut, args);
    --depth_;
    return results;
  }

  const int64_t batch_;
  const BatchChecks checks_;
  int depth_ = 0;
  int64_t visits_ = 0;
  int64_t checks_seen_ = 0;
  absl::Status unsteady_switch_;  // The first whose choice depends on the batch.
};

absl::Status ShowAt(int64_t batch, const OpGraph& graph, const Cut& cut,
                    absl::Span<const TensorType> rows, BatchChecks checks) {
  RowValues feeds;
  for (const TensorType& row : rows) {
    feeds.push_back({.type = {row.dtype, Join({batch}, row.dims)}, .run = 1});
  }
  KILN_ASSIGN_OR_RETURN(const RowValues fetched, RowWalker(batch, checks).Walk(graph, cut, feeds));
  for (size_t i = 0; i < fetched.size(); ++i) {
    if (fetched[i].Is(kMixed)) return fetched[i].why;
    const Dims& dims = fetched[i].type.dims;
    if (!fetched[i].Is(kTensor) || dims.empty() || dims[0] != batch ||
        BatchAxis(DimSpan(dims).subspan(1), batch) >= 0) {
      return Refusal(graph.node(cut.fetches[i].node), "its first axis is not the batch");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ShowRowsIndependent(const OpGraph& graph, const Cut& cut,
                                 absl::Span<const TensorType> rows, BatchChecks checks) {
  KILN_CHECK(rows.size() == cut.feeds.size());
  absl::Status refusal;
  int agreed = 0;
  for (int64_t batch : kPrimes) {
    const absl::Status status = ShowAt(batch, graph, cut, rows, checks);
    if (status.ok() && ++agreed == kPrimesToAgree) return status;
    if (!status.ok()) refusal = status;
  }
  return absl::FailedPreconditionError(refusal.message());
}

}  // namespace kiln

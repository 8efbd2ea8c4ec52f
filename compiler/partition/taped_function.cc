#include "compiler/partition/taped_function.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/graph/assemble.h"
#include "compiler/partition/expand.h"
#include "compiler/partition/instantiate.h"

namespace kiln {
namespace {

constexpr int kMaxNesting = 32;
thread_local int nesting = 0;  // Functions that are open, or being expanded.

// The outputs of _Replay.
constexpr int kMore = 0;
constexpr int kEarlier = 1;
constexpr int kFirstValue = 2;

}  // namespace

absl::StatusOr<std::unique_ptr<TapedFunction>> TapedFunction::Open(
    const std::shared_ptr<const FunctionLibrary>& library, const FunctionRef& ref, size_t args,
    size_t results) {
  if (nesting >= kMaxNesting) {
    return absl::UnimplementedError(absl::StrCat(
        "it has no gradient, as it is recursive or nests over ", kMaxNesting, " deep"));
  }
  KILN_ASSIGN_OR_RETURN(const auto function, Instantiate(library, ref));
  if (function->args.size() != args || function->results.size() != results) {
    return Invalid("expected function \"%s\" to have %d arguments and %d results",
                   absl::CEscape(ref.name), args, results);
  }
  KILN_ASSIGN_OR_RETURN(Cut cut, CutOf(*function));
  ++nesting;
  const absl::StatusOr<CutGraph> expanded = Expand(function->graph, std::move(cut));
  --nesting;
  KILN_RETURN_IF_ERROR(expanded.status());
  return std::unique_ptr<TapedFunction>(new TapedFunction(ref.name, *expanded));
}

TapedFunction::TapedFunction(std::string name, const CutGraph& forward)
    : name_(std::move(name)),
      forward_(forward),
      branches_(forward_),
      replay_(Add({.name = "_replay", .op = "_Replay", .inputs = {AddArg(DType::kVariant)}}, 0)) {
  ++nesting;
}

TapedFunction::~TapedFunction() { --nesting; }

OpId TapedFunction::Add(OpNode node, OpId /*forward_node*/) {
  while (!names_.insert(node.name).second) absl::StrAppend(&node.name, "~", nodes_.size());
  nodes_.push_back(std::move(node));
  return static_cast<OpId>(nodes_.size()) - 1;
}

Endpoint TapedFunction::AddArg(DType dtype) {
  return backward_.args.emplace_back(Add(PlaceholderNode("gradient:in", dtype), 0));
}

void TapedFunction::AddResult(Endpoint value, DType dtype) {
  backward_.results.push_back({Add(IdentityNode("gradient:out", dtype, value), 0)});
}

Endpoint TapedFunction::Record(Endpoint value, DType dtype) {
  recorded_.push_back(value);
  recorded_dtypes_.push_back(dtype);
  return {replay_, kFirstValue + static_cast<int>(recorded_.size()) - 1};
}

Endpoint TapedFunction::Forward(Endpoint value) {
  const auto [it, is_new] = replayed_.try_emplace(value);
  if (!is_new) return it->second;
  const OpNode& node = forward_[value.node];
  if (node.op == "Const") {  // Copied, so that it can be folded.
    return it->second = {Add({.name = node.name, .op = node.op, .attrs = node.attrs}, 0)};
  }
  // A node that cannot be bound is reported when the forward function is linked.
  const DType dtype = DTypeOf(node, value.port).value_or(DType::kInvalid);
  if (branches_.Of(value).empty()) return it->second = Record(value, dtype);

  // It may be dead. A Merge with a stand-in says whether it was, and a Switch makes it so again.
  const std::string name = node.name + "/_kept";
  const OpId stand_in =
      forward_.Add({.name = name, .op = "FakeParam", .attrs = {{"dtype", dtype}}}, value.node);
  const OpId kept = forward_.Add({.name = name,
                                  .op = "Merge",
                                  .inputs = {value, {stand_in}},
                                  .attrs = {{"N", int64_t{2}}, {"T", dtype}}},
                                 value.node);
  return it->second = {Add({.name = name,
                            .op = "_SwitchN",
                            .inputs = {Record({kept, 0}, dtype), Record({kept, 1}, DType::kI32)},
                            .attrs = {{"num_outs", int64_t{2}}, {"T", dtype}}},
                           0)};
}

absl::StatusOr<TapedFunction::Pair> TapedFunction::FinishTurn() {
  Cut& cut = forward_.cut();
  const auto states = std::ssize(cut.fetches) - 1;
  const Endpoint tape{forward_.Add(PlaceholderNode("tape:in", DType::kVariant), 0)};
  cut.feeds.insert(cut.feeds.begin() + states, tape);
  cut.feed_dtypes.insert(cut.feed_dtypes.begin() + states, DType::kVariant);
  backward_.results.insert(backward_.results.begin(), {{replay_, kMore}, {replay_, kEarlier}});
  return Finish({tape});
}

absl::StatusOr<TapedFunction::Pair> TapedFunction::Finish(std::vector<Endpoint> earlier) {
  OpNode record{.name = "_record",
                .op = "_Record",
                .attrs = {{"N", std::ssize(earlier)}, {"T", recorded_dtypes_}}};
  record.inputs = std::move(earlier);
  record.inputs.insert(record.inputs.end(), recorded_.begin(), recorded_.end());
  forward_.cut().fetches.push_back({forward_.Add(std::move(record), 0)});
  OpGraph graph;
  graph.set_library(forward_.library());
  KILN_ASSIGN_OR_RETURN(const CutGraph taped, std::move(forward_).Finish());
  Function forward{taped.graph, taped.cut.feeds, taped.cut.fetches, taped.cut.targets};

  nodes_[replay_].attrs = {{"T", recorded_dtypes_}};
  KILN_ASSIGN_OR_RETURN(const std::vector<OpId> ids, Assemble(std::move(nodes_), graph));
  for (Endpoint& arg : backward_.args) arg.node = ids[arg.node];
  for (Endpoint& result : backward_.results) result.node = ids[result.node];
  backward_.graph = std::make_shared<const OpGraph>(std::move(graph));
  return Pair{
      {.name = name_, .made = std::make_shared<const Function>(std::move(forward))},
      {.name = name_ + "/_grad", .made = std::make_shared<const Function>(std::move(backward_))}};
}

}  // namespace kiln

#include "compiler/ops/lower.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "base/compile_clock.h"
#include "base/status.h"
#include "compiler/ir/check.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ops/carrier.h"
#include "compiler/ops/complex_value.h"

namespace kiln {
namespace {

class Lowering {
 public:
  explicit Lowering(const OpGraph& graph) : graph_(graph), constants_(builder_.graph()) {}

  absl::StatusOr<Graph> Run(const Subgraph& subgraph, absl::Span<const Argument> args) && {
    KILN_CHECK(args.size() == subgraph.args.size());
    token_ = builder_.Token();
    for (size_t i = 0; i < args.size(); ++i) {
      const Value param = builder_.Param(CarrierType(args[i].type));
      const Tensor& known = args[i].value;
      values_[subgraph.args[i]] = {known.has_value() ? builder_.Constant(AsCarried(known)) : param,
                                   args[i].type.dtype, token_};
    }
    KILN_RETURN_IF_ERROR(builder_.status());

    for (OpId id : subgraph.nodes) {
      KILN_RETURN_IF_ERROR(CompileClock::CheckTimeAndMemory());
      KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(graph_.node(id)));
      KILN_RETURN_IF_ERROR(Blame(graph_.node(id), LowerNode(id, op)));
    }

    std::vector<Value> results;
    for (Endpoint endpoint : subgraph.results) {
      KILN_ASSIGN_OR_RETURN(const Lowered result, Find(endpoint));
      const bool unchecked = result.token.node().prim == Prim::kToken;
      results.push_back(unchecked ? result.value
                                  : builder_.Emit(Prim::kAfter, {result.value, result.token}));
    }
    results.push_back(token_);
    return std::move(builder_).Finish(results);
  }

 private:
  struct Lowered {
    Value value;  // As the IR carries `dtype`.
    DType dtype;
    Value token;  // The last check up to and including its node's.
  };

  absl::StatusOr<Lowered> Find(Endpoint endpoint) const {
    if (const auto it = values_.find(endpoint); it != values_.end()) return it->second;
    return Invalid("node \"%s\" has no output %d", absl::CEscape(graph_.node(endpoint.node).name),
                   endpoint.port);
  }

  absl::Status LowerNode(OpId id, const BoundOp& op) {
    std::vector<Value> inputs;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const Endpoint source = graph_.node(id).inputs[i];
      KILN_ASSIGN_OR_RETURN(const Lowered input, Find(source));
      if (input.dtype != op.inputs[i].dtype) {
        return Invalid("expected %s to be %s, got %s from \"%s\"", op.inputs[i].arg->name,
                       Name(op.inputs[i].dtype), Name(input.dtype),
                       absl::CEscape(graph_.NameOf(source)));
      }
      inputs.push_back(input.value);
    }

    builder_.set_origin(id);
    const std::vector<Value> outputs = ApplyLowering(op, std::move(inputs), constants_, token_);
    KILN_RETURN_IF_ERROR(builder_.status());

    for (int port = 0; port < outputs.size(); ++port) {
      const Value output = outputs[port];
      if (!output.is_set() || output.dtype() != CarrierDType(op.outputs[port].dtype)) {
        return absl::InternalError(absl::StrFormat("its lowering gave no %s for output %d",
                                                   Name(op.outputs[port].dtype), port));
      }
      values_.try_emplace({id, port}, Lowered{output, op.outputs[port].dtype, token_});
    }
    return absl::OkStatus();
  }

  const OpGraph& graph_;
  Builder builder_;
  Interpreter constants_;
  Value token_;
  absl::flat_hash_map<Endpoint, Lowered> values_;
};

}  // namespace

absl::StatusOr<Graph> Lower(const OpGraph& graph, const Subgraph& subgraph,
                            absl::Span<const Argument> args) {
  return Lowering(graph).Run(subgraph, args);
}

absl::Status BlameOrigin(const OpGraph& graph, const absl::Status& status) {
  const Origin origin = OriginOf(status);
  return origin == kNoOrigin ? status : Blame(graph.node(origin), status);
}

}  // namespace kiln

#include "server/engine/carrier_boundary.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/ops/bound_op.h"
#include "compiler/ops/carrier.h"

namespace kiln {
namespace {

class CarrierBoundary final : public Executable {
 public:
  CarrierBoundary(std::unique_ptr<Executable> plan, std::vector<DType> results)
      : plan_(std::move(plan)), results_(std::move(results)) {}

  absl::Status Run(absl::Span<const Tensor> args, const RunHooks& hooks) const override {
    std::vector<Tensor> carried;
    for (const Tensor& arg : args) carried.push_back(AsCarried(arg));
    RunHooks inner = hooks;
    inner.on_result = [&](int index, const Tensor& result) {
      hooks.on_result(index, FromCarried(result, results_[index]));
    };
    return plan_->Run(carried, inner);
  }

 private:
  const std::unique_ptr<Executable> plan_;
  const std::vector<DType> results_;
};

}  // namespace

std::unique_ptr<Executable> WithCarrierBoundary(std::unique_ptr<Executable> plan,
                                                const OpGraph& graph, const Subgraph& subgraph,
                                                absl::Span<const Argument> args) {
  std::vector<DType> results;
  for (const Endpoint result : subgraph.results) {
    const size_t arg = std::ranges::find(subgraph.args, result) - subgraph.args.begin();
    // Lowering has bound the node already.
    results.push_back(arg < args.size()
                          ? args[arg].type.dtype
                          : Bind(graph.node(result.node)).value().outputs[result.port].dtype);
  }
  const auto is_carried = [](const Argument& arg) { return NeedsCarrier(arg.type.dtype); };
  if (std::ranges::none_of(args, is_carried) && std::ranges::none_of(results, NeedsCarrier)) {
    return plan;
  }
  return std::make_unique<CarrierBoundary>(std::move(plan), std::move(results));
}

}  // namespace kiln

#include "compiler/ops/host_runtime.h"

#include <utility>

#include "compiler/ops/carrier.h"

namespace kiln {

absl::StatusOr<Graph> BuildFormula(absl::Span<const Tensor> args, Formula formula) {
  Builder builder;
  std::vector<Value> params;
  for (const Tensor& arg : args) {
    if (NeedsCarrier(arg.dtype())) {
      return absl::UnimplementedError(Name(arg.dtype()) + " is not supported by this op");
    }
    params.push_back(builder.Param(arg.type()));
  }
  const std::vector<Value> results = formula(builder, params);
  return std::move(builder).Finish(results);
}

}  // namespace kiln

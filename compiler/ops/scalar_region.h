// A function of scalars that an op holds in an attribute, such as a reduction's or a sort's.
#pragma once

#include <optional>
#include <vector>

#include "compiler/graph/function.h"
#include "compiler/ops/op_context.h"

namespace kiln {

using Values = std::vector<Value>;

// Its last arguments are the op's input `captures`. Misuse fails `op`.
class ScalarRegion {
 public:
  ScalarRegion(OpContext& op, absl::string_view attr)
      : op_(op), function_(op.Get<FunctionRef>(attr)) {}

  // Applies it to each element of `args`, which have the same dims. Always gives `results` values.
  Values Apply(const Values& args, size_t results) const;

  // The primitive that it is, if it takes two of `dtype`.
  std::optional<Prim> AsCombiner(DType dtype) const;

 private:
  OpContext& op_;
  const FunctionRef& function_;
};

}  // namespace kiln

// Runs an optimiser's formula on variables: dense or sparse, by reference or by handle.
#pragma once

#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "compiler/ir/formula.h"
#include "compiler/ops/host_context.h"

namespace kiln {

// What a formula sees: the op's inputs by name, all of one dtype, and at least float32. A variable
// stands for its value, or in a sparse step for the rows of it that have a gradient. Assigning to
// one updates it.
class OptimizerStep : public AttrReader {
 public:
  OptimizerStep(const BoundOp& op, std::vector<Value> values, bool takes_roots)
      : AttrReader(op), values_(std::move(values)), takes_roots_(takes_roots) {}

  Value& operator[](absl::string_view name);
  const std::vector<Value>& values() const { return values_; }

  // Whether there is an lr_power of -0.5, for which a square root can replace a power.
  bool takes_roots() const { return takes_roots_; }

 private:
  std::vector<Value> values_;  // One for each input but `indices`.
  bool takes_roots_;
};

// The op's inputs are its variables, then scalars and one gradient in any order. In a sparse op,
// `indices` follows the gradient, and a row that is named again takes another step.
absl::Status RunOptimizerStep(HostContext& op, void (*rule)(OptimizerStep& step));

}  // namespace kiln

// All that a lowering sees of its node.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "compiler/ir/formula.h"
#include "compiler/ops/attr_reader.h"

namespace kiln {

class Interpreter;

// Errors go to the builder, which keeps the first, and are given the node's name and op later.
// After one, every method still returns something harmless, so only code that indexes or divides
// by what it has read needs to ask ok(). Input dtypes have been checked against the signature.
class OpContext : public AttrReader {
 public:
  OpContext(const BoundOp& op, std::vector<Value> inputs, Interpreter& constants, Value& token);

  Builder& builder() const { return token_.builder(); }
  bool ok() const { return builder().ok(); }

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  Value Input(int index, RankRange rank = {});
  // The values of a list argument.
  std::vector<Value> Inputs(absl::string_view name);

  // The value of an input that the signature marks `const`. After an error these give an empty
  // vector, no integers, and 0.
  Tensor ConstantInput(int index, RankRange rank = {});
  Dims IntsInput(int index, RankRange rank = Rank(1));  // Flattened.
  int64_t IntInput(int index);                          // A scalar.

  // Makes an axis in [-rank, rank) non-negative. Any other is an error, and gives 0.
  int64_t Axis(int64_t axis, int rank);

  void Output(int index, Value value);
  const std::vector<Value>& outputs() const { return outputs_; }

  // Fails the run with INVALID_ARGUMENT unless every element of `condition` is true. Each "{}" in
  // `message` shows the elements of the next of `details`.
  void Check(Value condition, absl::string_view message, absl::Span<const Value> details = {});

  // These fail the lowering: `return op.Invalid("expected ..., got %s", Print(x.type()))`.
  template <typename... Args>
  void Invalid(const absl::FormatSpec<Args...>& format, const Args&... args) {
    builder().Fail(absl::InvalidArgumentError(absl::StrFormat(format, args...)));
  }
  void Unimplemented(absl::string_view what);

 private:
  Value RankedInput(int index, RankRange rank);

  std::vector<Value> inputs_;
  std::vector<Value> outputs_;
  Interpreter& constants_;
  Value& token_;
};

}  // namespace kiln

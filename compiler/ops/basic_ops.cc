// Ops that compute nothing: sources, identities and assertions.
#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

void LowerConst(OpContext& op) {
  const auto& value = op.Get<Tensor>("value");
  if (value.dtype() != op.Type("dtype")) {
    return op.Invalid("expected a value of %s, got %s", Name(op.Type("dtype")),
                      Print(value.type()));
  }
  op.Output(0, op.builder().Constant(value));
}

// A placeholder that is fed has been cut out of the graph.
void LowerPlaceholder(OpContext& op) {
  op.Invalid("expected a feed of %s%s, got none", Name(op.Type("dtype")),
             Print(op.Get<PartialShape>("shape")));
}

void LowerIdentity(OpContext& op) {
  for (int i = 0; i < op.num_inputs(); ++i) op.Output(i, op.Input(i));
}

void LowerEnsureShape(OpContext& op) {
  const Value x = op.Input(0);
  const auto& shape = op.Get<PartialShape>("shape");
  if (!shape.Admits(x.dims())) {
    return op.Invalid("expected shape %s, got %s", Print(shape), Print(x.type()));
  }
  op.Output(0, x);
}

void LowerAssert(OpContext& op) {
  const Value condition = op.Input(0, Rank(0));
  const int64_t limit = op.Int("summarize");
  std::string message = "assertion failed:";
  std::vector<Value> shown;
  for (Value x : op.Inputs("data")) {
    const int64_t count = limit < 0 ? x.size() : std::min(limit, x.size());
    shown.push_back(Slice(Reshape(x, {x.size()}), {0}, {count}));
    absl::StrAppend(&message, count < x.size() ? " [{}...]" : " [{}]");
  }
  op.Check(condition, message, shown);
}

void LowerCheckNumerics(OpContext& op) {
  const Value x = op.Input(0);
  const std::string message = absl::CEscape(op.String("message"));
  op.Check(~IsNan(x), absl::StrCat(message, " : Tensor had NaN values"));
  op.Check(Ne(Abs(x), INFINITY), absl::StrCat(message, " : Tensor had Inf values"));
  op.Output(0, x);
}

constexpr char kPassThrough[] = "input: T -> output: T";
constexpr char kAnyT[] = "T: {any}";

constexpr OpDef kOps[] = {
    {"Const", "-> output: dtype", "dtype: {any}; value: tensor", LowerConst},
    {"Placeholder", "-> output: dtype", "dtype: {any}; shape: shape = ?", LowerPlaceholder},
    {"PlaceholderV2", "-> output: dtype", "dtype: {any}; shape: shape", LowerPlaceholder},
    {"PlaceholderWithDefault", "input: dtype -> output: dtype", "dtype: {any}; shape: shape = ?",
     LowerIdentity},
    {"NoOp", "->", "", LowerIdentity},
    {"Identity", kPassThrough, kAnyT, LowerIdentity},
    {"IdentityN", kPassThrough, "T: types", LowerIdentity},
    {"Snapshot", kPassThrough, kAnyT, LowerIdentity},
    {"StopGradient", kPassThrough, kAnyT, LowerIdentity},
    {"PreventGradient", kPassThrough, kAnyT, LowerIdentity},
    {"GuaranteeConst", kPassThrough, kAnyT, LowerIdentity},
    {"DebugGradientIdentity", kPassThrough, kAnyT, LowerIdentity},
    {"DeepCopy", "x: T -> y: T", kAnyT, LowerIdentity},
    {"EnsureShape", kPassThrough, "T: {any}; shape: shape", LowerEnsureShape},
    {"Assert", "condition: bool, data: T ->", "T: types; summarize: int = 3", LowerAssert},
    {"CheckNumerics", "tensor: T -> output: T", "T: {floats}; message: string", LowerCheckNumerics},
    {"CheckNumericsV2", "tensor: T -> output: T", "T: {floats}; message: string",
     LowerCheckNumerics},
};

}  // namespace

OpTable BasicOps() { return kOps; }

}  // namespace kiln

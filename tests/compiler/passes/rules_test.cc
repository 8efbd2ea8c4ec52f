#include "compiler/passes/rules.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <random>

#include "compiler/ir/formula.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/text.h"
#include "tests/compiler/passes/pass_harness.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using enum DType;

// Builds a random instance of a pattern, whose variables hold edge values.
class Instance {
 public:
  explicit Instance(uint32_t seed)
      : random_(seed), dtype_(AnyDType()), dims_(OneOf<Dims>({{6, 7}, {6, 7}, {1, 42}, {0, 3}})) {}

  Builder& builder() { return builder_; }
  const std::vector<Tensor>& args() const { return args_; }

  Value Build(const Pattern& pattern) { return Build(pattern, {dtype_, dims_}); }

 private:
  template <typename T>
  T OneOf(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

  DType AnyDType() {
    return OneOf<DType>({kBool, kI8, kU8, kI16, kI32, kU32, kI64, kU64, kF16, kF32, kF64});
  }

  Tensor EdgeValues(const TensorType& type) {
    const int64_t lowest = std::numeric_limits<int64_t>::min() >> (64 - 8 * SizeOf(type.dtype));
    std::vector<double> reals(type.size());
    std::vector<int64_t> integers(type.size());
    for (int64_t i = 0; i < type.size(); ++i) {
      reals[i] = OneOf<double>({0, -0.0, 1, -1, 0.25, -8, 3, 1e30, INFINITY, -INFINITY, NAN});
      const auto any = static_cast<int64_t>(random_() * uint64_t{0x9e3779b97f4a7c15});
      integers[i] =
          OneOf<int64_t>({0, 1, -1, 2, 3, 4, -7, 64, lowest, lowest + 1, ~lowest, any, any});
    }
    return IsFloat(type.dtype) ? Tensor::FromDoubles(type, reals)
                               : Tensor::FromInts(type, integers);
  }

  Value Leaf(const Pattern& pattern, const TensorType& type) {
    if (pattern.variable == 0) return builder_.Full(type, pattern.number);
    if (pattern.is_constant_variable()) {
      return BroadcastTo(builder_.Constant(EdgeValues({type.dtype})), type.dims);
    }
    Value& variable = variables_[pattern.variable];
    if (!variable.is_set()) variable = builder_.Param(args_.emplace_back(EdgeValues(type)).type());
    return variable;
  }

  Value Build(const Pattern& pattern, const TensorType& type) {
    if (!pattern.prim) return Leaf(pattern, type);
    std::vector<Value> in;
    for (const Pattern& operand : pattern.operands) {
      const bool condition = pattern.prim == Prim::kSelect && in.empty();
      const bool filler = pattern.prim == Prim::kPad && !in.empty();
      in.push_back(Build(operand, {condition ? kBool : type.dtype, filler ? Dims{} : type.dims}));
    }
    const Value x = in[0];
    const auto n = OneOf<int64_t>({1, 2});
    switch (*pattern.prim) {
      case Prim::kConvert:
        return builder_.Emit(Prim::kConvert, in, {}, {x.dtype() == dtype_ ? AnyDType() : dtype_});
      case Prim::kReshape:
        return builder_.Emit(Prim::kReshape, in, {},
                             {x.dtype(), n == 1 ? x.dims() : Dims{x.size()}});
      case Prim::kTranspose:
        return Transpose(x, n == 1 ? Dims{0, 1} : Dims{1, 0});
      case Prim::kSlice:
        return random_() % 3 == 0 ? Reverse(x, {1}) : SliceAxis(x, 1, n - 1, x.dim(1) / n, n);
      case Prim::kBroadcast:
        return BroadcastTo(x, Join({n}, x.dims()));
      case Prim::kWindow:
        return Windows(x, {1}, {n}, {1}, {1});
      case Prim::kPad:
        return Pad(x, in[1], {n, 0}, {0, 1}, {1, n});
      case Prim::kReduce:
        return ReduceMax(x, {0});
      default:
        return builder_.Emit(*pattern.prim, in);
    }
  }

  std::mt19937 random_;
  const DType dtype_;
  const Dims dims_;
  Builder builder_;
  std::map<char, Value> variables_;
  std::vector<Tensor> args_;
};

TEST(RulesTest, EveryRuleFiresAndKeepsItsMeaning) {
  for (const Rule& rule : AllRules()) {
    const ParsedRule parsed(rule);
    int fired = 0;
    for (uint32_t seed = 0; seed < 600; ++seed) {
      Instance instance(seed);
      const Value before = instance.Build(parsed.left());
      if (!instance.builder().ok()) continue;  // The primitive does not take this dtype.
      const std::optional<Value> after = parsed.Apply(before);
      if (!after) continue;
      ++fired;
      ASSERT_OK_AND_ASSIGN(const Graph graph,
                           std::move(instance.builder()).Finish({before, *after}));
      ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> sides, Interpret(graph, instance.args()));
      ASSERT_TRUE(Near(sides[1], sides[0])) << rule.name << "\n" << Print(graph);
    }
    EXPECT_GT(fired, 0) << rule.name;
  }
}

TEST(RulesTest, DividesEveryByteByEveryConstant) {
  for (DType dtype : {kI8, kU8}) {
    Builder builder;
    const Value x = builder.Iota({dtype, {256}}, 0);
    std::vector<Value> results;
    for (int divisor = 2; divisor < 255; ++divisor)
      results.insert(results.end(), {x / divisor, x % divisor});
    ASSERT_OK_AND_ASSIGN(const Graph graph, std::move(builder).Finish(results));
    ASSERT_OK_AND_ASSIGN(const Graph simplified, Simplify(graph, {}));
    EXPECT_EQ(CountLive(simplified, Prim::kDiv) + CountLive(simplified, Prim::kRem), 0);
    EXPECT_TRUE(Equivalent(graph, simplified));
  }
}

TEST(SimplifyTest, AppliesRulesUntilNoneIsLeft) {
  EXPECT_TRUE(Becomes(Simplify, R"(
    x = param f32[2,3]
    zero = constant f32[] {0}
    zeros = broadcast f32[3,2] zero
    t = transpose x axes=[1,0]
    sum = add zeros t
    back = transpose sum axes=[1,0]
    y = slice f32[2,3] back start=[0,0] stride=[1,1]
    return y)",
                      R"(
    x = param f32[2,3]
    return x)"));
}

TEST(SimplifyTest, TakesNothingFromFastMath) {
  EXPECT_TRUE(IsLeftAlone(Simplify, R"(
    x = param f32[]
    zero = constant f32[] {0}
    three = constant f32[] {3}
    a = mul x zero
    b = sub x x
    c = div x three
    d = eq x x
    return a b c d)"));
}

}  // namespace
}  // namespace kiln

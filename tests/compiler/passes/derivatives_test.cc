#include "compiler/passes/derivatives.h"

#include <functional>
#include <random>
#include <vector>

#include "compiler/ir/formula.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/typing.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using enum Prim;
using Xs = const std::vector<Value>&;
using TestFormula = std::function<Value(Xs)>;

// A weighted sum of the formula's result, and then its gradient for each argument.
Graph Differentiated(const std::vector<Tensor>& args, const TestFormula& formula) {
  Builder builder;
  std::vector<Value> xs;
  xs.reserve(args.size());
  for (const Tensor& arg : args) xs.push_back(builder.Param(arg.type()));
  const Value y = formula(xs);
  std::mt19937 random(2);
  const Value weights = builder.Constant(RandomTensor(y.type(), random));
  std::vector<Value> results = Pullback({y}, {weights}, xs);
  results.insert(results.begin(), ReduceAll(kAdd, y * weights));
  return std::move(builder).Finish(results).value();
}

void ExpectFiniteDifferences(const std::vector<Dims>& shapes, const TestFormula& formula) {
  static std::mt19937 random(1);
  std::vector<Tensor> args;
  args.reserve(shapes.size());
  for (const Dims& dims : shapes) args.push_back(RandomTensor({DType::kF64, dims}, random));
  const Graph graph = Differentiated(args, formula);
  ASSERT_THAT(Verify(graph), IsOk());
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results, Interpret(graph, args));

  constexpr double kStep = 1e-6;
  for (size_t arg = 0; arg < args.size(); ++arg) {
    const auto moved = [&](int64_t i, double by) {
      std::vector<double> values = args[arg].ToDoubles();
      values[i] += by;
      std::vector<Tensor> changed = args;
      changed[arg] = Tensor::FromDoubles(args[arg].type(), values);
      return Interpreter(graph, changed).ValueOf(graph.results()[0]).value().DoubleAt(0);
    };
    std::vector<double> slopes(args[arg].size());
    for (int i = 0; i < slopes.size(); ++i) {
      slopes[i] = (moved(i, kStep) - moved(i, -kStep)) / (2 * kStep);
    }
    EXPECT_TRUE(Near(results[1 + arg], Tensor::FromDoubles(args[arg].type(), slopes), 1e-6))
        << "argument " << arg;
  }
}

Value Indices(Value like, DimSpan values) { return like.builder().Vector(DType::kI32, values); }

TEST(DerivativesTest, Elementwise) {
  for (int number = 0; number < kNumPrims; ++number) {
    const PrimInfo& info = InfoOf(static_cast<Prim>(number));
    if (!info.accepts(DType::kF64)) continue;
    SCOPED_TRACE(info.name);
    const auto in_domain = [&](Value x) {
      return info.prim == kSqrt || info.prim == kLog || info.prim == kPow ? x + 2.5 : x * 0.45;
    };
    if (info.kind == PrimClass::kUnary) {
      ExpectFiniteDifferences({{8}}, [&](Xs x) { return Unary(info.prim, in_domain(x[0])); });
    } else if (info.kind == PrimClass::kBinary) {
      ExpectFiniteDifferences({{3, 1}, {4}},
                              [&](Xs x) { return Binary(info.prim, in_domain(x[0]), x[1]); });
    }
  }
}

TEST(DerivativesTest, WhatASelectRejectsAddsNothing) {
  ExpectFiniteDifferences({{12}}, [](Xs x) { return Select(x[0] > 0, Sqrt(x[0]) * x[0], x[0]); });
  ExpectFiniteDifferences({{12}}, [](Xs x) { return Select(x[0] < 0, Exp(x[0] * 1e4), x[0]); });
}

TEST(DerivativesTest, ViewsAndJoins) {
  ExpectFiniteDifferences({{2, 1, 3}}, [](Xs x) {
    return Transpose(Reshape(BroadcastTo(x[0], {2, 2, 4, 3}), {4, 6, 2}), {1, 2, 0});
  });
  ExpectFiniteDifferences({{7, 6}}, [](Xs x) { return Slice(x[0], {5, 1}, {3, 2}, {-2, 3}); });
  ExpectFiniteDifferences({{2, 3}, {2, 0}, {2, 1}}, [](Xs x) { return Concat(x, 1); });
  ExpectFiniteDifferences({{3, 2}, {}},
                          [](Xs x) { return Pad(x[0], x[1], {1, -1}, {2, 1}, {2, 3}); });
}

TEST(DerivativesTest, WindowsAndConvolutions) {
  std::mt19937 random(3);
  const auto upto = [&](int most) { return static_cast<int64_t>(1 + random() % most); };
  for (int trial = 0; trial < 40; ++trial) {
    const Dims space = {upto(6) + 3, upto(3) + 1};
    const Dims taps = {upto(4), upto(2)};
    const Dims stride = {upto(3), upto(2)};
    const Dims dilation = {upto(3), upto(2)};
    SCOPED_TRACE(Print(space) + Print(taps) + Print(stride) + Print(dilation));
    ExpectFiniteDifferences({{space[0], 2, space[1]}}, [&](Xs x) {
      return Windows(x[0], {2, 0}, {taps[1], taps[0]}, stride, dilation);
    });
    const int64_t groups = upto(2);
    const int64_t depth = upto(2);
    ExpectFiniteDifferences(
        {Join(Join({upto(2)}, space), {groups * depth}), Join(taps, {depth, groups * upto(2)})},
        [&](Xs x) { return Conv(x[0], x[1], stride, dilation); });
  }
}

TEST(DerivativesTest, Products) {
  ExpectFiniteDifferences({{2, 3, 4}, {4, 2}}, [](Xs x) { return Dot(x[0], x[1]); });
}

TEST(DerivativesTest, Combinations) {
  for (const Prim combiner : {kAdd, kMul, kMax, kMin, kLogAddExp}) {
    SCOPED_TRACE(InfoOf(combiner).name);
    ExpectFiniteDifferences({{2, 3, 2}}, [&](Xs x) { return Reduce(combiner, x[0], {0, 2}); });
    ExpectFiniteDifferences({{4, 3}}, [&](Xs x) { return Scan(combiner, x[0], 0); });
  }
  ExpectFiniteDifferences({{3, 2}}, [](Xs x) { return Gather(x[0], {Indices(x[0], {2, 0, 2})}); });
  for (const Prim combiner : {kAdd, kSub, kMul, kMax, kMin, kSecond}) {
    SCOPED_TRACE(InfoOf(combiner).name);
    ExpectFiniteDifferences({{3, 2}, {3, 2}}, [&](Xs x) {
      return Scatter(x[0], x[1], {Indices(x[0], {2, 0, 2})}, combiner);
    });
  }
}

std::vector<double> GradientAt(const std::vector<double>& at, const TestFormula& formula) {
  Builder builder;
  const Tensor x = MakeTensor(DType::kF64, {std::ssize(at)}, at);
  const Value param = builder.Param(x.type());
  const Value y = formula({param});
  const std::vector<Value> gradient = Pullback({y}, {builder.Full(y.type(), 1)}, {param});
  return Interpret(std::move(builder).Finish(gradient).value(), {x}).value()[0].ToDoubles();
}

TEST(DerivativesTest, ZerosAndTies) {
  using ::testing::ElementsAre;
  const auto product = [](Xs x) { return ReduceAll(kMul, x[0]); };
  EXPECT_THAT(GradientAt({2, 0, 3}, product), ElementsAre(0, 6, 0));
  EXPECT_THAT(GradientAt({2, 0, 0}, product), ElementsAre(0, 0, 0));
  EXPECT_THAT(GradientAt({2, 0, 3, 0}, [](Xs x) { return Scan(kMul, x[0], 0); }),
              ElementsAre(1, 8, 0, 0));
  EXPECT_THAT(GradientAt({5, 1, 5}, [](Xs x) { return ReduceAll(kMax, x[0]); }),
              ElementsAre(0.5, 0, 0.5));
}

TEST(DerivativesTest, RefusesAPathThroughBits) {
  Builder builder;
  const Value x = builder.Param({DType::kF32, {2}});
  const Value y = Bitcast(Bitcast(x, DType::kI32) ^ 1, DType::kF32);
  Pullback({y}, {y}, {x});
  EXPECT_THAT(builder.status(), StatusIs(absl::StatusCode::kUnimplemented, "bitcast"));
}

}  // namespace
}  // namespace kiln

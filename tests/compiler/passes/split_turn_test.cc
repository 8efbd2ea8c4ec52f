#include "compiler/passes/split_turn.h"

#include <algorithm>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include "compiler/ir/formula.h"
#include "compiler/ir/interpreter.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

constexpr int kTurns = 5;

struct TurnParams {
  Value t;  // Counts down.
  Value h;  // [2, 4]
  Value w;  // [8, 4], an invariant.
  Value x;  // [2, 4], an item.
};
using Cell = std::function<Value(const TurnParams&)>;

Graph TurnOf(const Cell& cell) {
  Builder builder;
  const TurnParams params{builder.Param({DType::kI32}), builder.Param({DType::kF32, {2, 4}}),
                          builder.Param({DType::kF32, {8, 4}}),
                          builder.Param({DType::kF32, {2, 4}})};
  const Value next = params.t - 1;
  const std::vector<Value> results = {next > 0, next, cell(params), params.t, builder.Token()};
  return std::move(builder).Finish(results).value();
}

Tensor RowOf(const Tensor& rows, int64_t row) {
  const Dims dims(rows.dims().begin() + 1, rows.dims().end());
  return rows.Part(row * NumElements(dims), dims);
}

// Checks the parts of the turn against the whole. Returns how many products remain in it.
int ProductsLeftIn(const Cell& cell) {
  std::mt19937 random(1);
  const Graph turn = TurnOf(cell);
  const SplitTurn split = SplitTurn::Of(turn, {.states = 2, .invariants = 1, .items = 1}).value();
  std::vector<Tensor> states = {Tensor::FromInts({DType::kI32}, {kTurns}),
                                RandomTensor({DType::kF32, {2, 4}}, random)};
  std::vector<Tensor> values(split.graph().size());
  const Tensor w = values[split.graph().params()[2]] = RandomTensor({DType::kF32, {8, 4}}, random);
  const Tensor xs = values[split.graph().params()[3]] =
      RandomTensor({DType::kF32, {kTurns, 2, 4}}, random);

  for (const Pace pace : {Pace::kInvariant, Pace::kCounted, Pace::kMapped}) {
    const auto& [inputs, outputs] = split.part(pace);
    std::vector<Tensor> args = states;
    for (const NodeId id : inputs) args.push_back(values[id]);
    const std::vector<Tensor> results = Interpret(split.Build(pace, kTurns).value(), args).value();
    for (size_t i = 0; i < outputs.size(); ++i) {
      values[outputs[i]] = results[results.size() - outputs.size() + i];
    }
  }
  const Graph rest = split.Build(Pace::kRecurrent).value();
  for (int t = 0; t < kTurns; ++t) {
    std::vector<Tensor> args = states;
    for (const NodeId id : split.part(Pace::kRecurrent).inputs) {
      args.push_back(split.PaceOf(id) >= Pace::kCounted ? RowOf(values[id], t) : values[id]);
    }
    const std::vector<Tensor> actual = Interpret(rest, args).value();
    const std::vector<Tensor> expected =
        Interpret(turn, {states[0], states[1], w, RowOf(xs, t)}).value();
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(Near(actual[i], expected[i], 1e-5)) << t << " " << i;
    states = {expected[1], expected[2]};
  }
  int products = 0;
  for (NodeId id = 0; id < rest.size(); ++id) products += rest[id].prim == Prim::kDot ? 1 : 0;
  return products;
}

Value Upper(Value w) { return SliceAxis(w, 0, 0, 4); }

TEST(SplitTurnTest, MapsTheProductOfAnItemThroughViewsAndReductions) {
  EXPECT_EQ(ProductsLeftIn([](const TurnParams& p) {
              const Value mixed = Reshape(SwapLastAxes(Reverse(p.x, {1})), {2, 4});
              const Value centred = p.x - ReduceMax(p.x, {1}, kKeepDims);
              return Tanh(Dot(Concat({mixed, centred}, 1), p.w) + Dot(p.h, Upper(p.w)));
            }),
            1);
}

TEST(SplitTurnTest, MapsTheProductOfWhatACounterGathers) {
  EXPECT_EQ(ProductsLeftIn([](const TurnParams& p) {
              const Value row = Reshape(Gather(p.w, {p.t}), {1, 4});
              return p.h * Convert(p.t, DType::kF32) + Dot(row, Upper(p.w));
            }),
            0);
}

TEST(SplitTurnTest, HoistsAnInvariantProduct) {
  EXPECT_EQ(ProductsLeftIn([](const TurnParams& p) {
              return Tanh(Dot(p.h + p.x, Dot(SwapLastAxes(p.w), p.w)));
            }),
            1);
}

TEST(SplitTurnTest, SeparatesAnItemFromTheStateThatItIsJoinedTo) {
  const Cell cell = [](const TurnParams& p) { return Tanh(Dot(Concat({-p.x, p.h}, 1), p.w)); };
  EXPECT_EQ(ProductsLeftIn(cell), 1);
  EXPECT_EQ(SplitTurn::Of(TurnOf(cell), {2, 1, 1})->part(Pace::kMapped).outputs.size(), 1);
}

TEST(SplitTurnTest, LeavesElementwiseWorkInTheTurn) {
  const Graph turn = TurnOf([](const TurnParams& p) { return p.h + Tanh(p.x); });
  ASSERT_OK_AND_ASSIGN(const SplitTurn split, SplitTurn::Of(turn, {2, 1, 1}));
  EXPECT_THAT(split.part(Pace::kMapped).outputs, testing::IsEmpty());
  EXPECT_TRUE(split.is_counted());
}

TEST(SplitTurnTest, RefusesAStateThatChangesShape) {
  const Graph turn = TurnOf([](const TurnParams& p) { return Concat({p.h, p.x}, 0); });
  EXPECT_THAT(SplitTurn::Of(turn, {2, 1, 1}), StatusIs(absl::StatusCode::kInvalidArgument));
}

}  // namespace
}  // namespace kiln

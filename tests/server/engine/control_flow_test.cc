#include <string>
#include <vector>

#include "server/engine/partial_run.h"
#include "server/engine/session.h"
#include "tests/server/engine/graph_text.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using ::testing::ElementsAre;
using Ints = std::vector<int64_t>;

Tensor Int(int64_t value) { return Tensor::FromInts({DType::kI32}, {value}); }

// Every graph has the feed `n`.
class ControlFlowTest : public testing::Test {
 protected:
  void Load(const std::string& text) {
    session_.emplace(*engine_, GraphFromText(text + "\n    n = Placeholder()"));
  }

  absl::StatusOr<Ints> Try(int64_t n, std::vector<std::string> fetches,
                           std::vector<std::string> targets = {}, RunObserver observer = {}) {
    KILN_ASSIGN_OR_RETURN(program_,
                          session_->Prepare({{"n"}, std::move(fetches), std::move(targets)}));
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                          program_->Fetch({Int(n)}, std::move(observer)));
    Ints values;
    for (const Tensor& result : results) values.push_back(result.IntAt(0));
    return values;
  }

  Ints Run(int64_t n, std::vector<std::string> fetches, std::vector<std::string> targets = {}) {
    const absl::StatusOr<Ints> values = Try(n, std::move(fetches), std::move(targets));
    EXPECT_THAT(values, IsOk());
    return values.value_or(Ints());
  }

  const std::unique_ptr<Engine> engine_ = Engine::Create({}).value();
  std::optional<Session> session_;
  std::shared_ptr<const Program> program_;
};

constexpr char kVariable[] = R"(
    zero = 0
    one = 1
    v = VarHandleOp()
    reset = AssignVariableOp(v, zero)
    value = ReadVariableOp(v))";

constexpr char kSwitch[] = R"(
    positive = Greater(n, zero)
    split = Switch(n, positive)
    taken = Identity(split:1)
    store = AssignVariableOp(v, taken)
    quotient = Div(one, taken, ^store)
    negated = Neg(split)
    merged = Merge(negated, quotient))";

TEST_F(ControlFlowTest, ADeadBranchHasNoEffectsAndNoErrors) {
  Load(std::string(kVariable) + kSwitch);
  Run(0, {}, {"reset"});
  EXPECT_THAT(Run(0, {"merged", "merged:1"}), ElementsAre(0, 0));
  EXPECT_THAT(Run(-4, {"merged"}, {"quotient"}), ElementsAre(4));
  EXPECT_THAT(Run(0, {"value"}), ElementsAre(0));
  EXPECT_THAT(Run(1, {"merged", "merged:1"}), ElementsAre(1, 1));
  EXPECT_THAT(Run(0, {"value"}), ElementsAre(1));
}

TEST_F(ControlFlowTest, FetchingADeadTensorNamesIt) {
  Load(std::string(kVariable) + kSwitch);
  EXPECT_THAT(Try(0, {"quotient"}), StatusIs(absl::StatusCode::kInvalidArgument, "\"quotient\""));
}

// Sums j over 0 <= j < i < n, with the inner loop's bound coming straight from the outer head.
constexpr char kNestedFrames[] = R"(
    zero = 0
    i0 = Enter(zero) frame_name=outer
    s0 = Enter(zero) frame_name=outer
    limit = Enter(n) frame_name=outer is_constant=true
    i = Merge(i0, i2)
    s = Merge(s0, s2)
    more = Less(i, limit)
    go = LoopCond(more)
    iw = Switch(i, go)
    sw = Switch(s, go)
    pivot = Identity(iw:1)
    start = 0(^pivot)
    one = 1(^pivot)
    j0 = Enter(start) frame_name=inner
    t0 = Enter(sw:1) frame_name=inner
    bound = Enter(i) frame_name=inner is_constant=true
    step = Enter(one) frame_name=inner is_constant=true
    j = Merge(j0, j2)
    t = Merge(t0, t2)
    inner_more = Less(j, bound)
    inner_go = LoopCond(inner_more)
    jw = Switch(j, inner_go)
    tw = Switch(t, inner_go)
    j1 = AddV2(jw:1, step)
    t1 = AddV2(tw:1, jw:1)
    j2 = NextIteration(j1)
    t2 = NextIteration(t1)
    partial = Exit(tw)
    i1 = AddV2(pivot, one)
    i2 = NextIteration(i1)
    s2 = NextIteration(partial)
    total = Exit(sw))";

TEST_F(ControlFlowTest, RunsNestedFrames) {
  Load(kNestedFrames);
  EXPECT_THAT(Run(0, {"total"}), ElementsAre(0));
  EXPECT_THAT(Run(5, {"total"}), ElementsAre(10));
  EXPECT_THAT(Try(5, {"i1"}), StatusIs(absl::StatusCode::kInvalidArgument, "inside a loop"));
}

// The variables a and b swap places in each turn.
constexpr char kFibonacci[] = R"(
    def More(i, a, b, limit) -> more
      more = NotEqual(i, limit)
    def Step(i, a, b, limit) -> next, b, sum, limit
      one = 1
      next = AddV2(i, one)
      sum = AddV2(a, b)
    zero = 0
    one = 1
    loop = While(zero, zero, one, n) cond=@More body=@Step)";

TEST_F(ControlFlowTest, ALoopOfFixedShapesLooksUpOnePlan) {
  Load(kFibonacci);
  EXPECT_THAT(Run(0, {"loop:1", "loop:3"}), ElementsAre(0, 0));
  EXPECT_THAT(Run(1, {"loop:1", "loop:3"}), ElementsAre(1, 1));
  const CacheStats before = engine_->stats().plans;
  EXPECT_THAT(Run(40, {"loop:1", "loop:3"}), ElementsAre(102334155, 40));
  EXPECT_EQ(engine_->stats().plans.misses, before.misses);
  EXPECT_LE(engine_->stats().plans.hits, before.hits + 3);
}

TEST_F(ControlFlowTest, AFunctionCalledByNameKeepsTheEffectsBehindItsSwitch) {
  Load(std::string(kVariable) + R"(
    def Note(k) -> same
      nought = 0
      handle = VarHandleOp() shared_name=v
      negative = Less(k, nought)
      stays = Switch(k, negative)
      store = AssignVariableOp(handle, stays)
      same = Identity(k)
    noted = Note(n))");
  Run(0, {}, {"reset"});
  EXPECT_THAT(Run(7, {"noted"}), ElementsAre(7));
  EXPECT_THAT(Run(-3, {"noted"}), ElementsAre(-3));
  EXPECT_THAT(Run(0, {"value"}), ElementsAre(7));
}

TEST_F(ControlFlowTest, AnEndlessLoopCanBeInterrupted) {
  Load(kFibonacci);
  int polls = 0;
  const auto stop = [&] { return ++polls > 20 ? absl::CancelledError("stop") : absl::OkStatus(); };
  EXPECT_THAT(Try(-1, {"loop:1"}, {}, {.interrupted = stop}),
              StatusIs(absl::StatusCode::kCancelled));
}

TEST_F(ControlFlowTest, AnEffectOnAnUnchangedVariableHappensBeforeEachTest) {
  Load(std::string(kVariable) + R"(
    def More(handle, limit) -> more
      seen = ReadVariableOp(handle)
      more = Less(seen, limit)
    def Bump(handle, limit) -> handle, same
      one = 1
      bump = AssignAddVariableOp(handle, one)
      same = Identity(limit, ^bump)
    def Count(handle, x) -> x
      store = AssignVariableOp(handle, x)
    loop = While(v, n) cond=@More body=@Bump T=resource,int32
    counted = Count(v, n))");
  Run(0, {}, {"reset"});
  EXPECT_THAT(Run(5, {"loop:1"}), ElementsAre(5));
  EXPECT_THAT(Run(0, {"value"}), ElementsAre(5));
  Run(8, {"counted"});
  EXPECT_THAT(Run(0, {"value"}), ElementsAre(8));
}

TEST_F(ControlFlowTest, ClustersSpanCalls) {
  Load(R"(
    def Twice(x) -> y
      y = AddV2(x, x)
    def Eight(x) -> c
      a = Twice(x)
      b = Twice(a)
      c = Twice(b)
    call = PartitionedCall(n) f=@Eight
    y = Neg(call))");
  EXPECT_THAT(Run(3, {"y"}), ElementsAre(-24));
  EXPECT_EQ(program_->partition().clusters.size(), 1);
}

TEST_F(ControlFlowTest, ACallRunsItsUnreadEffects) {
  Load(std::string(kVariable) + R"(
    def Store(handle, x) -> x, ^store
      store = AssignVariableOp(handle, x)
    same = Store(v, n))");
  EXPECT_THAT(Run(7, {"same"}), ElementsAre(7));
  EXPECT_THAT(Run(0, {"value"}), ElementsAre(7));
}

TEST_F(ControlFlowTest, RecursesUpToTheLimit) {
  Load(R"(
    def Same(x) -> x
    def Deeper(x) -> sum
      one = 1
      less = Sub(x, one)
      rest = Triangle(less)
      sum = AddV2(x, rest)
    def Triangle(x) -> sum
      sum = If(x, x) then_branch=@Deeper else_branch=@Same
    y = Triangle(n))");
  EXPECT_THAT(Run(100, {"y"}), ElementsAre(5050));
  EXPECT_THAT(Try(-1, {"y"}), StatusIs(absl::StatusCode::kResourceExhausted, "nest deeper"));
}

TEST_F(ControlFlowTest, AnUnreadOutputOfABranchHasNoEffects) {
  Load(std::string(kVariable) + R"(
    def Both(x) -> x, fails
      zero = 0
      fails = Div(x, zero)
    y = If(n, n) then_branch=@Both else_branch=@Both Tout=2 _lower_using_switch_merge=true)");
  EXPECT_THAT(Run(3, {"y"}), ElementsAre(3));
  EXPECT_THAT(Try(3, {"y:1"}), StatusIs(absl::StatusCode::kInvalidArgument, "\"fails\""));
}

TEST_F(ControlFlowTest, NamesWhatIsWrongWithACall) {
  Load(R"(
    def Broken(x) -> y
      y = Neg(z)
    a = PartitionedCall(n) f=@Missing
    b = Broken(n))");
  EXPECT_THAT(Try(0, {"a"}), StatusIs(absl::StatusCode::kNotFound, "Missing"));
  EXPECT_THAT(Try(0, {"b"}), StatusIs(absl::StatusCode::kInvalidArgument, "\"z\" is not in"));
}

TEST_F(ControlFlowTest, AReferenceIsReadWhenItsReaderRuns) {
  Load(R"(
    one = 1
    v = VariableV2()
    first = Assign(v, one)
    second = Assign(v, n, ^first)
    sum = AddV2(v, one, ^second))");
  EXPECT_THAT(Run(9, {"sum", "second"}), ElementsAre(10, 9));
}

TEST_F(ControlFlowTest, APartialRunWaitsOnlyForTheFeedsItNeeds) {
  Load(R"(
    m = Placeholder()
    square = Mul(n, n)
    sum = AddV2(square, m))");
  const ProgramSpec spec{.feeds = {"n", "m"}, .fetches = {"square", "sum"}, .late_feeds = true};
  PartialRun run(session_->Prepare(spec).value(), spec);
  EXPECT_EQ(run.Continue({"n:0"}, {Int(3)}, {"square"}, {}).value()[0].IntAt(0), 9);
  EXPECT_THAT(run.Continue({"n"}, {Int(4)}, {}, {}),
              StatusIs(absl::StatusCode::kInvalidArgument, "has been used"));
  EXPECT_THAT(run.Continue({}, {}, {"sum"}, {}),
              StatusIs(absl::StatusCode::kInvalidArgument, "feeds so far"));
  EXPECT_EQ(run.Continue({"m"}, {Int(1)}, {"sum"}, {}).value()[0].IntAt(0), 10);
  EXPECT_TRUE(run.is_done());
}

}  // namespace
}  // namespace kiln

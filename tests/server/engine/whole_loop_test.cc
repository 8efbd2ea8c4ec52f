// The interpreter runs every loop step by step, and so judges the compiled ones.
#include <atomic>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "server/engine/session.h"
#include "tests/server/engine/graph_text.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

Tensor Int(int64_t value) { return Tensor::FromInts({DType::kI32}, {value}); }

// h = x[READ] · w + h · u², for `n` turns. `least` is `t`, but seems to depend on `h`.
constexpr char kCell[] = R"(
    def More(t, h, list_ys, list_xs, handle, u, n) -> more
      counted = Less(t, n)
      zero = 0
      two = 2
      one = 1
      axes = Range(zero, two, one)
      smallest = Min(h, axes)
      nought = Minimum(smallest, zero)
      least = AddV2(t, nought)
      more = Identity(counted) T=bool
    def Step(t, h, list_ys, list_xs, handle, u, n) -> next, h2, ys, list_xs, handle, u, n
      zero = 0
      one = 1
      any = -1
      prime = 101
      next = AddV2(t, one)
      back = Sub(n, next)
      twice = AddV2(t, t)
      x = TensorListGetItem(list_xs, READ, any)
      w = ReadVariableOp(handle)
      square = MatMul(u, u)
      xw = MatMul(x, w)
      hu = MatMul(h, square)
      sum = AddV2(xw, hu)
      h2 = FloorMod(sum, prime)
      ys = WRITE
    zero = 0
    any = -1
    x = Placeholder()
    u = Placeholder()
    n = Placeholder()
    size = Placeholder()
    v = VarHandleOp()
    init = AssignVariableOp(v, u)
    full = TensorListFromTensor(x, any)
    xs = TensorListResize(full, size)
    empty = TensorListReserve(any, size)
    first = TensorListGetItem(full, zero, any)
    loop = While(zero, first, empty, LIST, v, u, n, ^init) cond=@More body=@Step T=int32,int32,variant,variant,resource,int32,int32
    y = TensorListStack(loop:2, any))";

class WholeLoopTest : public testing::Test {
 protected:
  // Returns whether the turns ran without the executor.
  bool Check(const std::string& text, int64_t items, int64_t size, int64_t turns) {
    const std::vector<Tensor> feeds = {RandomTensor({DType::kI32, {items, 2, 3}}, random_),
                                       RandomTensor({DType::kI32, {3, 3}}, random_), Int(turns),
                                       Int(size)};
    const auto run = [&](Engine& engine) {
      Session session(engine, GraphFromText(text));
      return session.Prepare({{"x", "u", "n", "size"}, {"y", "last"}}).value()->Fetch(feeds);
    };
    const int64_t hits = compiled_->stats().plans.hits;
    const absl::StatusOr<std::vector<Tensor>> expected = run(*interpreted_);
    const absl::StatusOr<std::vector<Tensor>> actual = run(*compiled_);
    status_ = actual.status();
    EXPECT_EQ(status_, expected.status());
    for (size_t i = 0; actual.ok() && expected.ok() && i < actual->size(); ++i) {
      EXPECT_TRUE(Near((*actual)[i], (*expected)[i]));
    }
    return status_.ok() && compiled_->stats().plans.hits < hits + 3;
  }

  static std::string Cell(const std::string& read, const std::string& write,
                          const std::string& list = "full") {
    return absl::StrReplaceAll(kCell, {{"READ", read}, {"WRITE", write}, {"LIST", list}}) +
           "\n    last = Identity(loop:1)";
  }
  static std::string Set(const std::string& index, const std::string& item = "h2") {
    return "TensorListSetItem(list_ys, " + index + ", " + item + ")";
  }

  std::mt19937 random_{1};
  absl::Status status_;
  const std::unique_ptr<Engine> compiled_ = Engine::Create({}).value();
  const std::unique_ptr<Engine> interpreted_ = Engine::Create({.interpret = true}).value();
};

TEST_F(WholeLoopTest, ReadsAndWritesAtAnyCountedIndex) {
  for (const char* read : {"t", "back", "zero"}) {
    for (const char* write : {"t", "back", "one"}) {
      EXPECT_TRUE(Check(Cell(read, Set(write)), 20, 20, 20)) << read << " " << write;
    }
  }
  EXPECT_TRUE(Check(Cell("twice", Set("twice")), 30, 30, 12));
}

TEST_F(WholeLoopTest, RunsOnTheDeviceOfItsNode) {
  for (Engine* engine : {compiled_.get(), interpreted_.get()}) {
    Session session(*engine, GraphFromText(Cell("t", Set("t"))));
    const auto program = session.Prepare(
        {.feeds = {"x", "u", "n", "size"}, .fetches = {"y"}, .place = {{"*", "Device1"}}});
    ASSERT_THAT(
        program.value()->Fetch({RandomTensor({DType::kI32, {4, 2, 3}}, random_),
                                RandomTensor({DType::kI32, {3, 3}}, random_), Int(4), Int(4)}),
        IsOk());
    EXPECT_EQ(engine->stats().busy_time[0], absl::ZeroDuration());
    EXPECT_GT(engine->stats().busy_time[1], absl::ZeroDuration());
  }
}

TEST_F(WholeLoopTest, RunsInStretches) {
  for (const int turns : {1, 1024, 1025, 2100}) {
    EXPECT_TRUE(Check(Cell("t", Set("t")), turns, turns, turns)) << turns;
  }
}

TEST_F(WholeLoopTest, WritesItemsOfEveryPace) {
  for (const char* item : {"h", "x", "xw", "w", "square", "t", "prime"}) {
    EXPECT_TRUE(Check(Cell("t", Set("t", item)), 9, 9, 9)) << item;
  }
}

TEST_F(WholeLoopTest, ListsMayGrow) {
  EXPECT_TRUE(Check(Cell("t", "TensorListPushBack(list_ys, h2)"), 9, 2, 9));
  EXPECT_TRUE(Check(Cell("t", Set("t") + " resize_if_index_out_of_bounds=true"), 9, 0, 9));
}

TEST_F(WholeLoopTest, AnIndexOutOfRangeFailsAsItWouldHave) {
  Check(Cell("t", Set("t")), 5, 9, 9);
  EXPECT_THAT(status_, StatusIs(absl::StatusCode::kInvalidArgument, "[0, 5), got 5"));
  Check(Cell("t", Set("t")), 9, 5, 9);
  EXPECT_THAT(status_, StatusIs(absl::StatusCode::kInvalidArgument, "[0, 5), got 5"));
  Check(Cell("any", Set("t")), 9, 9, 9);
  EXPECT_THAT(status_, StatusIs(absl::StatusCode::kInvalidArgument, "got -1"));
}

TEST_F(WholeLoopTest, TheEarliestErrorWins) {
  const std::string divides =
      absl::StrReplaceAll(Cell("t", Set("t")), {{"FloorMod(sum, prime)", "FloorMod(sum, back)"}});
  Check(divides, 9, 9, 9);
  EXPECT_THAT(status_, StatusIs(absl::StatusCode::kInvalidArgument, "FloorMod"));
  Check(divides, 9, 4, 9);
  EXPECT_THAT(status_, StatusIs(absl::StatusCode::kInvalidArgument, "TensorListSetItem"));
}

TEST_F(WholeLoopTest, UnsetItemsReadAsZeros) {
  EXPECT_FALSE(Check(Cell("t", Set("t"), "xs"), 6, 14, 14));
  EXPECT_THAT(status_, IsOk());
  EXPECT_TRUE(Check(Cell("back", Set("t"), "xs"), 6, 14, 6));
}

TEST_F(WholeLoopTest, ALoopMayEndBeforeItsItemsDo) {
  const std::string text = absl::StrReplaceAll(
      Cell("t", Set("t")), {{"Identity(counted) T=bool", "Less(least, n)"},
                            {"first, empty", "start, empty"},
                            {"    loop =", "    start = Abs(first)\n    loop ="}});
  EXPECT_TRUE(Check(text, 80, 80, 70));
  EXPECT_TRUE(Check(text, 40, 40, 40));
}

TEST_F(WholeLoopTest, AListThatIsReadAndWrittenGoesStepByStep) {
  const std::string text = absl::StrReplaceAll(
      Cell("t", Set("next")),
      {{"GetItem(list_xs", "GetItem(list_ys"}, {"first, empty", "first, full"}});
  EXPECT_FALSE(Check(text, 10, 10, 9));
  EXPECT_THAT(status_, IsOk());
}

// Odd turns take the panels of a product in the other order.
TEST_F(WholeLoopTest, AWideProductIsTheSameOnAnyNumberOfThreads) {
  const auto graph = GraphFromText(R"(
    def More(t, h, u, n) -> more
      more = Less(t, n)
    def Step(t, h, u, n) -> next, h2, u, n
      one = 1
      next = AddV2(t, one)
      hu = MatMul(h, u)
      wave = Sin(hu)
      h2 = AddV2(wave, h)
    zero = 0
    h = Placeholder()
    u = Placeholder()
    n = Placeholder()
    loop = While(zero, h, u, n) cond=@More body=@Step)",
                                   DType::kF64);
  const std::vector<Tensor> feeds = {RandomTensor({DType::kF64, {2, 810}}, random_),
                                     RandomTensor({DType::kF64, {810, 810}}, random_),
                                     MakeTensor(DType::kF64, {}, {2})};
  const auto run = [&](Engine& engine) {
    return Session(engine, graph)
        .Prepare({{"h", "u", "n"}, {"loop:1"}})
        .value()
        ->Fetch(feeds)
        .value()[0];
  };
  const Tensor alone = run(*Engine::Create({.threads = 1}).value());
  EXPECT_TRUE(Near(alone, run(*interpreted_), 1e-8));
  EXPECT_TRUE(Near(run(*Engine::Create({.threads = 3}).value()), alone));
}

// ys[WRITE] = xs[READ] · u, as TensorFlow 1 has it.
constexpr char kArrays[] = R"(
    zero = 0
    one = 1
    x = Placeholder()
    u = Placeholder()
    n = Placeholder()
    size = Placeholder()
    all = Range(zero, size, one)
    xs = TensorArrayV3(size)
    ys = TensorArrayV3(size)
    filled = TensorArrayScatterV3(xs, all, x, xs:1)
    xs0 = Enter(xs) frame_name=f is_constant=true T=resource
    ys0 = Enter(TARGET) frame_name=f is_constant=true T=resource
    ready = Enter(filled) frame_name=f is_constant=true T=float32
    n0 = Enter(n) frame_name=f is_constant=true
    one0 = Enter(one) frame_name=f is_constant=true
    u0 = Enter(u) frame_name=f is_constant=true
    t0 = Enter(zero) frame_name=f
    flow0 = Enter(ys:1) frame_name=f T=float32
    t = Merge(t0, t2)
    flow = Merge(flow0, flow2) T=float32
    more = Less(t, n0)
    go = LoopCond(more)
    tw = Switch(t, go)
    floww = Switch(flow, go) T=float32
    t1 = AddV2(tw:1, one0)
    half = RightShift(tw:1, one0)
    item = TensorArrayReadV3(xs0, READ, ready)
    product = MatMul(item, u0)
    flow1 = TensorArrayWriteV3(ys0, WRITE, product, floww:1)
    t2 = NextIteration(t1)
    flow2 = NextIteration(flow1) T=float32
    last = Exit(tw)
    done = Exit(floww) T=float32
    y = TensorArrayGatherV3(ys, all, done))";

TEST_F(WholeLoopTest, ArraysKeepTheirRules) {
  const auto check = [&](const char* read, const char* write, const char* target = "ys") {
    return Check(
        absl::StrReplaceAll(kArrays, {{"READ", read}, {"WRITE", write}, {"TARGET", target}}), 9, 9,
        9);
  };
  EXPECT_TRUE(check("tw:1", "tw:1"));
  check("half", "tw:1");
  EXPECT_THAT(status_, StatusIs(absl::StatusCode::kInvalidArgument, "twice"));
  check("tw:1", "half");
  EXPECT_THAT(status_, StatusIs(absl::StatusCode::kInvalidArgument, "already been written"));
  check("tw:1", "tw:1", "xs");
  EXPECT_THAT(status_, StatusIs(absl::StatusCode::kInvalidArgument, "already been read"));
}

TEST_F(WholeLoopTest, SeesAVariableChangeAndNoticesCancellation) {
  Session session(*compiled_, GraphFromText(R"(
    def Unset(t, handle) -> unset
      zero = 0
      value = ReadVariableOp(handle)
      unset = Equal(value, zero)
    def Wait(t, handle) -> next, handle
      one = 1
      next = AddV2(t, one)
    zero = 0
    n = Placeholder()
    v = VarHandleOp()
    set = AssignVariableOp(v, n)
    loop = While(zero, v) cond=@Unset body=@Wait T=int32,resource)"));
  ASSERT_OK_AND_ASSIGN(const auto set, session.Prepare({{"n"}, {}, {"set"}}));
  ASSERT_OK_AND_ASSIGN(const auto wait, session.Prepare({{}, {"loop"}}));
  ASSERT_THAT(set->Fetch({Int(0)}), IsOk());
  std::atomic<int> polls = 0;
  const auto cancel = [&] { return ++polls < 30 ? absl::OkStatus() : absl::CancelledError(); };
  EXPECT_THAT(wait->Fetch({}, {.interrupted = cancel}), StatusIs(absl::StatusCode::kCancelled));
  polls = 0;
  const auto release = [&] {
    return ++polls == 30 ? set->Fetch({Int(1)}).status() : absl::OkStatus();
  };
  ASSERT_OK_AND_ASSIGN(const auto turns, wait->Fetch({}, {.interrupted = release}));
  EXPECT_GT(turns[0].IntAt(0), 100);
}

}  // namespace
}  // namespace kiln

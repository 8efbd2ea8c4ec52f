// Gradients of whole graphs, against finite differences.
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "compiler/graph/function.h"
#include "server/engine/session.h"
#include "tests/server/engine/graph_text.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

// Every graph is of float64 scalars, and has the feed `x`.
class GradientsTest : public testing::Test {
 protected:
  void Load(const std::string& text) { Load(Parse(text)); }
  void Load(std::shared_ptr<const OpGraph> graph) { session_.emplace(*engine_, std::move(graph)); }

  static std::shared_ptr<const OpGraph> Parse(const std::string& text) {
    return GraphFromText(text + "\n    x = Placeholder()", DType::kF64);
  }

  absl::StatusOr<double> Try(const std::string& fetch, double x,
                             std::vector<std::string> targets = {}) {
    KILN_ASSIGN_OR_RETURN(const auto program,
                          session_->Prepare({{"x"}, {fetch}, std::move(targets)}));
    KILN_ASSIGN_OR_RETURN(const auto results,
                          program->Fetch({Tensor::FromDoubles({DType::kF64}, {x})}));
    return results[0].DoubleAt(0);
  }

  double At(const std::string& fetch, double x, std::vector<std::string> targets = {}) {
    const absl::StatusOr<double> value = Try(fetch, x, std::move(targets));
    EXPECT_THAT(value, IsOk());
    return value.value_or(0);
  }

  void ExpectSlopes(const std::string& y, const std::string& dy, const std::vector<double>& xs) {
    for (const double x : xs) {
      const double slope = (At(y, x + 1e-6) - At(y, x - 1e-6)) / 2e-6;
      EXPECT_NEAR(At(dy, x), slope, 1e-6 * (1 + std::abs(slope))) << dy << " at " << x;
    }
  }

  const std::unique_ptr<Engine> engine_ = Engine::Create({}).value();
  std::optional<Session> session_;
};

TEST_F(GradientsTest, OfGradientsToo) {
  Load(R"(
    e = Exp(x)
    square = Mul(x, x)
    y = Atan2(e, square)
    dy = Gradients(y, x) Ty=1 T=1
    ddy = Gradients(dy, x) Ty=1 T=1
    de = Gradients(y, e, x) Ty=1 T=1 Tgrad=1)");
  ExpectSlopes("y", "dy", {-1, 0.5});
  ExpectSlopes("dy", "ddy", {-1, 0.5});
  EXPECT_DOUBLE_EQ(At("de", 2), 2 * 4 / (std::exp(4) + 16));
}

TEST_F(GradientsTest, SmoothOpsAreSmoothAtZeroAndFarOut) {
  for (const std::string op : {"Softplus", "Sigmoid", "Sinh", "Asinh", "Atanh", "Elu", "Cosh"}) {
    SCOPED_TRACE(op);
    Load("\n    y = " + op + "(x)\n    dy = Gradients(y, x) Ty=1 T=1");
    ExpectSlopes("y", "dy", {0, 0.3});
    if (op == "Sigmoid" || op == "Elu" || op == "Softplus") ExpectSlopes("y", "dy", {-800, 800});
  }
}

TEST_F(GradientsTest, StopOrNameTheOp) {
  Load(R"(
    stopped = StopGradient(x)
    y = Mul(stopped, x)
    dy = Gradients(y, x) Ty=1 T=1
    unconnected = Gradients(stopped, x) Ty=1 T=1
    prevented = PreventGradient(x)
    refused = Gradients(prevented, x) Ty=1 T=1)");
  EXPECT_EQ(At("dy", 3), 3);
  EXPECT_EQ(At("unconnected", 3), 0);
  EXPECT_THAT(Try("refused", 3), StatusIs(absl::StatusCode::kUnimplemented,
                                          "\"prevented\" (PreventGradient): it has no gradient"));
}

TEST_F(GradientsTest, ThroughSwitchAndMerge) {
  Load(R"(
    zero = 0
    positive = Greater(x, zero)
    split = Switch(x, positive)
    log = Log(split:1)
    unswitched = Mul(log, x)
    sine = Sin(split)
    y = Merge(sine, unswitched)
    dy = Gradients(y, x) Ty=1 T=1)");
  ExpectSlopes("y", "dy", {-1, 2});
}

// While s < 20, s becomes x * s + (s < 3 ? exp(x) : sin(s) + 2).
TEST_F(GradientsTest, ThroughBranchesInLoops) {
  Load(R"(
    def Small(s, w) -> more
      limit = 20
      more = Less(s, limit)
    def Early(s, w) -> y
      y = Exp(w)
    def Late(s, w) -> y
      two = 2
      sine = Sin(s)
      y = AddV2(sine, two)
    def Step(s, w) -> next, w
      three = 3
      early = Less(s, three)
      term = If(early, s, w) Tcond=bool Tin=2 Tout=1 then_branch=@Early else_branch=@Late
      scaled = Mul(s, w)
      next = AddV2(scaled, term)
    y = While(x, x) cond=@Small body=@Step
    dy = Gradients(y, x) Ty=1 T=1
    again = Gradients(y, x) Ty=1 T=1
    both = AddV2(dy, again)
    ddy = Gradients(dy, x) Ty=1 T=1)");
  ExpectSlopes("y", "dy", {1.1, 4, 25});
  EXPECT_DOUBLE_EQ(At("both", 1.1), 2 * At("dy", 1.1));
  EXPECT_THAT(Try("ddy", 1), StatusIs(absl::StatusCode::kUnimplemented, "no gradient"));
}

// Multiplies s by the variable on all turns but the first, and counts the turns in a second one.
TEST_F(GradientsTest, OfAVariableInAFrameWhoseEffectsHappenOnce) {
  Load(R"(
    zero = 0
    v = VarHandleOp()
    count = VarHandleOp()
    set = AssignVariableOp(v, x)
    reset = AssignVariableOp(count, zero)
    i0 = Enter(zero) frame_name=f
    s0 = Enter(x) frame_name=f
    v_in = Enter(v) T=resource frame_name=f is_constant=true
    count_in = Enter(count) T=resource frame_name=f is_constant=true
    i = Merge(i0, i2)
    s = Merge(s0, s2)
    limit = 500(^i)
    more = Less(i, limit)
    go = LoopCond(more)
    iw = Switch(i, go)
    sw = Switch(s, go)
    pivot = Identity(iw:1)
    one = 1(^pivot)
    w = ReadVariableOp(v_in, ^pivot)
    later = GreaterEqual(pivot, one)
    split = Switch(sw:1, later)
    scaled = Mul(split:1, w)
    s1 = Merge(split, scaled)
    bump = AssignAddVariableOp(count_in, one)
    i1 = AddV2(pivot, one, ^bump)
    i2 = NextIteration(i1)
    s2 = NextIteration(s1)
    y = Exit(sw)
    dv = Gradients(y, v) Ty=1 T=1
    turns = ReadVariableOp(count))");
  At("zero", 1, {"set", "reset"});
  EXPECT_EQ(At("dv", 3), 3 * 499);
  EXPECT_EQ(At("turns", 0), 500);
}

TEST_F(GradientsTest, OfAReferenceWithSeveralReaders) {
  Load(R"(
    v = VariableV2()
    set = Assign(v, x)
    sine = Sin(v)
    y = Mul(sine, v)
    dv = Gradients(y, v) Ty=1 T=1)");
  At("set", 2);
  EXPECT_DOUBLE_EQ(At("dv", 0), std::sin(2) + 2 * std::cos(2));
}

TEST_F(GradientsTest, OfAVariableThatIsGatheredFrom) {
  Load(R"(
    one = 1
    zero = 0
    v = VarHandleOp()
    pair = Pack(one, x)
    set = AssignVariableOp(v, pair)
    second = Cast(one) DstT=int32
    first = Cast(zero) DstT=int32
    twice = Pack(second, second) T=int32
    rows = ResourceGather(v, twice) Tindices=int32
    y = Square(rows)
    dv = Gradients(y, v) Ty=1 T=1
    d0 = Gather(dv, first) Tindices=int32
    d1 = Gather(dv, second) Tindices=int32)");
  At("one", 3, {"set"});
  EXPECT_EQ(At("d0", 0), 0);
  EXPECT_EQ(At("d1", 0), 12);
}

TEST_F(GradientsTest, SymbolicGradientHonoursARegisteredOne) {
  OpGraph graph = *Parse(R"(
    def Round2(a) -> y
      y = Round(a)
    def Through(a, g) -> g
    def Product(a, b) -> y
      rounded = Round2(a)
      y = Mul(rounded, b)
    five = 5
    direct = SymbolicGradient(x, five) Tin=2 Tout=1 f=@Round2
    nested = SymbolicGradient(x, x, five) Tin=3 Tout=2 f=@Product
    malformed = SymbolicGradient(x) Tin=1 Tout=1 f=@Round2)");
  auto library = std::make_shared<FunctionLibrary>(*graph.library());
  auto rounding = std::make_shared<FunctionTemplate>(*library->functions["Round2"]);
  rounding->gradient = "Through";
  library->functions["Round2"] = rounding;
  graph.set_library(library);
  Load(std::make_shared<OpGraph>(graph));
  EXPECT_EQ(At("direct", 2.25), 5);
  EXPECT_EQ(At("nested", 2.25), 5 * 2.25);
  EXPECT_EQ(At("nested:1", 2.25), 5 * 2);
  EXPECT_THAT(Try("malformed", 1), StatusIs(absl::StatusCode::kInvalidArgument, "a gradient for"));
}

TEST_F(GradientsTest, RefuseRecursion) {
  Load(R"(
    def Same(a) -> a
    def Halve(a) -> y
      two = 2
      half = RealDiv(a, two)
      big = Greater(half, two)
      y = If(big, half) Tcond=bool Tin=1 Tout=1 then_branch=@Halve else_branch=@Same
    y = Halve(x)
    dy = Gradients(y, x) Ty=1 T=1)");
  EXPECT_THAT(Try("dy", 9), StatusIs(absl::StatusCode::kUnimplemented, "recursive"));
}

}  // namespace
}  // namespace kiln

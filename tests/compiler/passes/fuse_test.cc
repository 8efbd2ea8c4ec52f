#include "compiler/passes/fuse.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/passes/memory_plan.h"
#include "tests/compiler/passes/pass_harness.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> KernelsOf(absl::string_view text, Fusion fusion = Fusion::kOn) {
  std::vector<std::string> kernels;
  for (const Action& step : Fuse(Parse(text), fusion).steps) {
    if (const auto* kernel = std::get_if<Kernel>(&step)) kernels.push_back(Describe(*kernel));
  }
  return kernels;
}

constexpr char kNorms[] = R"(
    x = param f32[4,6]
    t = transpose x axes=[1,0]
    flat = reshape f32[2,12] t
    squares = mul flat flat
    sums = reduce squares axes=[1] combiner=add
    y = sqrt sums
    return y)";

TEST(FuseTest, AReductionAbsorbsViewsAndBothNeighbours) {
  EXPECT_THAT(KernelsOf(kNorms), ElementsAre("mul reduce sqrt [2,k3,k4]"));
}

TEST(FuseTest, CanBeSwitchedOff) {
  EXPECT_THAT(KernelsOf(kNorms, Fusion::kOff),
              ElementsAre("mul [2,3,4]", "reduce [2,k12]", "sqrt [2]"));
}

TEST(FuseTest, CopiesAViewThatNoStridesDescribe) {
  EXPECT_THAT(KernelsOf(R"(
    x = param f32[6,4]
    t = transpose x axes=[1,0]
    r = reshape f32[3,8] t
    y = reduce r axes=[1] combiner=add
    return y)"),
              ElementsAre("copy [4,6]", "reduce [3,k8]"));
}

TEST(FuseTest, ComputesNothingTwice) {
  EXPECT_THAT(KernelsOf(R"(
    x = param f32[2,5]
    e = exp x
    sums = reduce e axes=[1] combiner=add
    spread = broadcast f32[2,5] sums axes=[0]
    y = div e spread
    return y)"),
              ElementsAre("exp [2,5]", "reduce [2,k5]", "div [2,5]"));
}

TEST(FuseTest, ADotWritesItsEpilogueIntoAPad) {
  EXPECT_THAT(KernelsOf(R"(
    a = param f32[6,3]
    b = param f32[2,3,4]
    product = packed_dot f32[6,7] a b
    t = tanh product
    image = reshape f32[2,3,7] t
    zero = constant f32[] {0}
    y = pad f32[2,4,7] image zero start=[0,1,0] stride=[1,1,1]
    return y)"),
              ElementsAre("copy [2,7]", "packed_dot tanh [r2,r3,c7,k3]"));
}

std::string Chain(int length, absl::string_view step) {
  std::string text = "v0 = param f32[100]\n";
  for (int i = 0; i < length; ++i) absl::StrAppend(&text, "v", i + 1, " = ", step, " v", i, "\n");
  return absl::StrCat(text, "return v", length);
}

TEST(FuseTest, CapsTheSizeOfAKernel) {
  EXPECT_THAT(KernelsOf(Chain(100, "neg")), testing::SizeIs(3));
}

TEST(MemoryPlanTest, AChainNeedsTwoBuffers) {
  ASSERT_OK_AND_ASSIGN(const MemoryPlan plan,
                       PlanMemory(Fuse(Parse(Chain(9, "neg")), Fusion::kOff)));
  EXPECT_EQ(plan.offsets.size(), 8);
  EXPECT_EQ(plan.arena_bytes, 2 * 448);
}

// Every other small value dies early, and leaves a gap that no large one fits.
TEST(MemoryPlanTest, KeepsLiveBuffersApartAmongManyGaps) {
  constexpr int kValues = 400;
  std::string text = "v0 = param f32[16]\nw0 = param f32[64]\n";
  for (int i = 0; i < kValues; ++i) absl::StrAppend(&text, "v", i + 1, " = neg v", i, "\n");
  std::string last = absl::StrCat("v", kValues);
  const auto append = [&](const std::string& name, const std::string& value) {
    absl::StrAppend(&text, name, " = ", value, "\n");
    last = name;
  };
  for (int i = 1; i < kValues; i += 2)
    append(absl::StrCat("a", i), absl::StrCat("add ", last, " v", i));
  for (int i = kValues; i > 0; i -= 2) {
    append(absl::StrCat("b", i), absl::StrCat("concat ", last, " w0 axes=[0]"));
    append(absl::StrCat("c", i), absl::StrCat("neg ", last));
    append(absl::StrCat("d", i), absl::StrCat("slice f32[16] ", last, " start=[0] stride=[1]"));
    append(absl::StrCat("e", i), absl::StrCat("add ", last, " v", i));
  }
  const KernelSchedule schedule = Fuse(Parse(absl::StrCat(text, "return ", last)), Fusion::kOff);
  ASSERT_OK_AND_ASSIGN(const MemoryPlan plan, PlanMemory(schedule));

  std::vector<NodeId> writers(plan.arena_bytes, -1);  // The last of each byte.
  const auto bytes_of = [&](NodeId buffer) {
    return absl::MakeSpan(writers).subspan(plan.offsets.at(buffer),
                                           schedule.graph[buffer].type.bytes());
  };
  for (const Action& step : schedule.steps) {
    for (const Kernel& kernel : kiln::KernelsOf(step)) {
      if (plan.offsets.contains(kernel.output()))
        std::ranges::fill(bytes_of(kernel.output()), kernel.output());
      for (const Access& access : kernel.accesses) {
        if (!plan.offsets.contains(access.buffer)) continue;
        ASSERT_THAT(bytes_of(access.buffer), testing::Each(access.buffer));
      }
    }
  }
  EXPECT_LT(plan.arena_bytes, (kValues + 16) * 64);
}

}  // namespace
}  // namespace kiln

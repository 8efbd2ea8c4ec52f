#include "server/engine/program.h"
#include "tests/server/engine/graph_text.h"
#include "tests/support/scoped_limit.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

TEST(CompileLimitTest, StopsACompilationAndKeepsNothingOfIt) {
  ASSERT_OK_AND_ASSIGN(const auto engine, Engine::Create({}));
  ASSERT_OK_AND_ASSIGN(const auto program,
                       Program::Create(*engine, GraphFromText("x = Placeholder()\ny = Neg(x)"),
                                       {.feeds = {"x"}, .fetches = {"y"}}));
  const Tensor x = MakeTensor(DType::kI32, {1}, {3});
  {
    const ScopedLimit already_past(Limit::kCompileSeconds, -1);
    EXPECT_THAT(program->Fetch({x}),
                StatusIs(absl::StatusCode::kResourceExhausted, "--max-compile-seconds"));
  }
  for (const bool compiles : {true, false}) {
    RunTimes times;
    ASSERT_OK_AND_ASSIGN(const auto outputs, program->Fetch({x}, {.times = &times}));
    EXPECT_EQ(outputs[0].IntAt(0), -3);
    EXPECT_EQ(times.compile > absl::ZeroDuration(), compiles);
  }
}

}  // namespace
}  // namespace kiln

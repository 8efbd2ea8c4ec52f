#include "tests/compiler/passes/pass_harness.h"

#include <random>
#include <vector>

#include "base/status.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/text.h"
#include "compiler/ir/typing.h"
#include "tests/support/tensors.h"

namespace kiln {

PassContext TestContext() {
  return {
      .panel_width = [](DType, int64_t) { return 4; },
      .fold = [](const Graph& recipe, absl::Span<const Tensor> sources) -> absl::StatusOr<Tensor> {
        KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> results, Interpret(recipe, sources));
        return results[0];
      }};
}

Graph Parse(absl::string_view text) { return ParseGraph(text).value(); }

testing::AssertionResult Equivalent(const Graph& a, const Graph& b) {
  std::mt19937 random(1);
  std::vector<Tensor> args;
  for (NodeId id : a.params()) args.push_back(RandomTensor(a[id].type, random));
  const std::vector<Tensor> expected = Interpret(a, args).value();
  const std::vector<Tensor> actual = Interpret(b, args).value();
  for (size_t i = 0; i < expected.size(); ++i) {
    if (auto near = Near(actual[i], expected[i], 1e-5); !near) return near << " in\n" << Print(b);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Becomes(PassFunction pass, absl::string_view before,
                                 absl::string_view after) {
  const Graph input = Parse(before);
  const absl::StatusOr<Graph> output = pass(input, TestContext());
  if (const absl::Status status = output.ok() ? Verify(*output) : output.status(); !status.ok()) {
    return testing::AssertionFailure() << status;
  }
  if (Print(*output) != Print(Parse(after)))
    return testing::AssertionFailure() << "got\n" << Print(*output);
  return Equivalent(input, *output);
}

testing::AssertionResult IsLeftAlone(PassFunction pass, absl::string_view text) {
  return Becomes(pass, text, text);
}

int CountLive(const Graph& graph, Prim prim) {
  const std::vector<bool> live = graph.Live();
  int count = 0;
  for (NodeId id = 0; id < graph.size(); ++id) count += live[id] && graph[id].prim == prim ? 1 : 0;
  return count;
}

}  // namespace kiln

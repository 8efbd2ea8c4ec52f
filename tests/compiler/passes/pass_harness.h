// Pass tests are text in, text out.
#pragma once

#include <gtest/gtest.h>

#include "absl/strings/string_view.h"
#include "compiler/passes/passes.h"

namespace kiln {

using PassFunction = absl::StatusOr<Graph> (*)(const Graph&, const PassContext&);

// Panels are four columns wide, and the interpreter folds weights.
PassContext TestContext();

Graph Parse(absl::string_view text);

// Whether two graphs give nearly the same results on random arguments.
testing::AssertionResult Equivalent(const Graph& a, const Graph& b);

// Whether `pass` turns `before` into `after`, which must verify and mean the same.
testing::AssertionResult Becomes(PassFunction pass, absl::string_view before,
                                 absl::string_view after);
testing::AssertionResult IsLeftAlone(PassFunction pass, absl::string_view text);

int CountLive(const Graph& graph, Prim prim);

}  // namespace kiln

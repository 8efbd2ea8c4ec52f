// The graph-to-graph passes. Each has a file of its own, and pipeline.cc puts them in order.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/ir/graph.h"

namespace kiln {

struct Kernel;
struct KernelSchedule;

// What the passes ask of the device that they work for.
struct PassContext {
  // Optional. Comes before the common layout, and may put calls in place of products.
  std::function<absl::StatusOr<Graph>(const Graph&)> own_layout;
  // How many columns wide the panels of a packed dot with `columns` results should be. Unset if
  // the device has no packed dot.
  std::function<int64_t(DType dtype, int64_t columns)> panel_width;
  // The one result of `recipe`, whose params are the large constants `sources`. Equal recipes over
  // the same sources recur in every plan of a graph, so the device should keep the answers.
  std::function<absl::StatusOr<Tensor>(Graph recipe, absl::Span<const Tensor> sources)> fold;
  // Calls `body` for each of [0, count). If it does so on several threads, `fold` is thread-safe.
  std::function<void(int64_t count, absl::FunctionRef<void(int64_t)> body)> for_each =
      [](int64_t count, absl::FunctionRef<void(int64_t)> body) {
        for (int64_t i = 0; i < count; ++i) body(i);
      };
  // Whether the device wants its own copy of every large constant, even one that is used as it is.
  bool copies_constants = false;

  // Optional. Joins kernels in the device's own way, in place of chains.
  std::function<void(KernelSchedule&)> own_chains;
  // For chains.
  int threads = 1;
  int64_t cache_bytes = 0;  // Of each thread's own. With none, nothing is chained.
  // Roughly the cycles that one thread takes with its data at hand; nothing if the device cannot
  // compute the kernel a part at a time.
  std::function<std::optional<double>(const Graph&, const Kernel&)> cycles;
};

// Leaves no node that computes an empty tensor or, but for checks, reads one.
absl::StatusOr<Graph> DropEmpties(const Graph& graph, const PassContext& context);

// Interprets the small nodes whose inputs are constant, and drops the checks that must pass.
absl::StatusOr<Graph> FoldConstants(const Graph& graph, const PassContext& context);

// Applies the table of rules.h.
absl::StatusOr<Graph> Simplify(const Graph& graph, const PassContext& context);

// Takes a dot or conv of dequantized or widened bytes on the bytes themselves.
absl::StatusOr<Graph> FindByteProducts(const Graph& graph, const PassContext& context);

// Moves a constant scale per output channel, such as a batch norm's, into the constant weights of
// the dot or conv before it.
absl::StatusOr<Graph> FoldScales(const Graph& graph, const PassContext& context);

// Turns each dot and conv into a packed dot over views, or into a reduction where the product has
// no columns to share operands across or the device has no packed dot. Sums of halves become sums
// of float32.
absl::StatusOr<Graph> AssignLayouts(const Graph& graph, const PassContext& context);

// Sums long reductions in blocks, which bounds their rounding error and lets threads share them.
absl::StatusOr<Graph> SplitReductions(const Graph& graph, const PassContext& context);

// Has the device compute the large nodes whose inputs are constant: scaled and packed weights.
absl::StatusOr<Graph> FoldWeights(const Graph& graph, const PassContext& context);

}  // namespace kiln

// Follows the rows of a batch through the IR.
//
// The batch size is a prime, so the *batch axis* of a value is the one whose extent it divides. A
// value that has none is the same whatever the rows hold.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "compiler/ir/graph.h"

namespace kiln {

// Index i of the batch axis depends on row (i / run) % batch alone.
using RowRun = int64_t;
// The value is the same all along its batch axis, or has none.
inline constexpr RowRun kAnyRun = 0;

// The first batch axis, or -1.
int BatchAxis(DimSpan dims, int64_t batch);

// The run of a value computed from two of one shape, element by element; nothing if they disagree.
std::optional<RowRun> MergeRuns(RowRun a, RowRun b);

// The run of each result, given that of each param. Nothing for one that may mix rows, or depend on
// their order or number. Checks are ignored: they change no value.
std::vector<std::optional<RowRun>> TraceRows(const Graph& graph, absl::Span<const RowRun> params,
                                             int64_t batch);

}  // namespace kiln

// What is known of a value when rows are followed through a graph, without running it.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "compiler/graph/op_graph.h"
#include "compiler/passes/row_flow.h"

namespace kiln {

struct RowValue {
  enum class Kind : uint8_t {
    kTensor,
    kList,      // `type` and `run` are its elements'. With none yet, the dtype is invalid.
    kResource,  // `type` is a variable's, or that of one value of a table.
    kDead,      // On the side of a Switch that is never taken.
    kMixed,     // It may depend on more than its own row: see `why`.
  };

  Kind kind = Kind::kTensor;
  TensorType type;
  RowRun run = kAnyRun;
  Tensor known;  // The elements, if they are few and follow from constants and shapes.
  // Those of `known` that the batch size divides grow with it, and the others do not.
  bool counts_rows = false;
  int64_t length = -1;  // Of a list, if it is known.
  absl::Status why;
  bool is_all_rows = false;  // It is mixed, but only as the conjunction of a condition on each row.

  bool Is(Kind wanted) const { return kind == wanted; }
};

using RowValues = std::vector<RowValue>;

RowValue Mixed(const OpNode& node, absl::string_view why);

// What holds of a value that `node` takes from either `a` or `b`, by a choice made for all rows.
RowValue Either(const OpNode& node, const RowValue& a, const RowValue& b);

// Whether nothing but the reason for being mixed differs.
bool SameFacts(const RowValue& a, const RowValue& b);

}  // namespace kiln

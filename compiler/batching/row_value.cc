#include "compiler/batching/row_value.h"

namespace kiln {
namespace {

using enum RowValue::Kind;

bool SameElements(const Tensor& a, const Tensor& b) {
  return a.has_value() == b.has_value() && (!a.has_value() || Identical(a, b));
}

bool IsEmptyList(const RowValue& value) {
  return value.Is(kList) && value.type.dtype == DType::kInvalid;
}

}  // namespace

RowValue Mixed(const OpNode& node, absl::string_view why) {
  return {.kind = kMixed, .why = Blame(node, absl::FailedPreconditionError(why))};
}

RowValue Either(const OpNode& node, const RowValue& a, const RowValue& b) {
  if (b.Is(kDead)) return a;
  if (a.Is(kDead)) return b;
  if (a.Is(kMixed) || b.Is(kMixed)) return {.kind = kMixed, .why = (a.Is(kMixed) ? a : b).why};
  const std::optional<RowRun> run = MergeRuns(a.run, b.run);
  if (a.kind != b.kind || !run || (a.type != b.type && !IsEmptyList(a) && !IsEmptyList(b))) {
    return Mixed(node, "the shape of its result varies");
  }
  RowValue both = IsEmptyList(a) ? b : a;
  both.run = *run;
  both.counts_rows = a.counts_rows || b.counts_rows;
  if (a.length != b.length) both.length = -1;
  if (SameElements(a.known, b.known)) return both;
  both.known = {};
  return both.counts_rows ? Mixed(node, "it computes with the batch size") : both;
}

bool SameFacts(const RowValue& a, const RowValue& b) {
  return a.kind == b.kind && a.type == b.type && a.run == b.run && a.length == b.length &&
         a.counts_rows == b.counts_rows && a.is_all_rows == b.is_all_rows &&
         SameElements(a.known, b.known);
}

}  // namespace kiln

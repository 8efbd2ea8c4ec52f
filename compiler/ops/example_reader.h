// Gathers the wanted features of serialized tf.Examples and tf.SequenceExamples into columns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/ops/host_runtime.h"

namespace kiln {

// One feature's values over a batch. They come in rows: one per example that has the feature, or
// for a feature list, one per step.
struct FeatureColumn {
  absl::string_view key;
  DType dtype = DType::kInvalid;    // float32, int64 or string.
  bool untyped_is_missing = false;  // Otherwise a Feature with no kind of list is an empty one.

  std::vector<int64_t> row_splits = {0};      // Into the values.
  std::vector<int64_t> example_splits = {0};  // Into the rows.
  std::vector<bool> present;                  // For each example.
  Tensor values;                              // A vector.
};

// Fills the columns, whose keys must differ within each span. With no `lists`, the messages may as
// well be Examples, whose features are a SequenceExample's context.
absl::Status ReadExamples(const Tensor& serialized, absl::Span<FeatureColumn> context,
                          absl::Span<FeatureColumn> lists, HostRuntime& runtime);

}  // namespace kiln

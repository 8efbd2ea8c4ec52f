// Serialized tf.Examples. A row has dozens of small features, so they are cut out and put together
// as bytes, and only those that are wanted become messages.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "base/tensor.h"

namespace kiln {
namespace proto {
class Feature;
}

struct ExampleEntry {
  absl::string_view name;
  absl::string_view feature;  // Serialized. Its data is never null.
};

// Replaces `entries` with views of `example`, unless that is malformed. Of the entries with one
// name, the last counts. Of a tf.SequenceExample, they are the context.
bool SplitExample(absl::string_view example, std::vector<ExampleEntry>& entries);

class FeatureParser {
 public:
  FeatureParser();
  ~FeatureParser();

  // The values of a serialized tf.Feature, as a vector of float32, int64 or string. Its elements
  // last until the next call. A feature with no kind of list gives no strings.
  absl::StatusOr<Tensor> Parse(absl::string_view feature);

 private:
  const std::unique_ptr<proto::Feature> message_;
};

// The values of a serialized tf.Feature for each row, along a first axis. There is no tensor unless
// every row has as many values of one type.
absl::StatusOr<Tensor> StackFeatures(absl::Span<const absl::string_view> cells);

// Writes one Example after another: the values of a feature, then its name, and at last Finish.
class ExampleWriter {
 public:
  // `kind` is float32 or int64, and `value` points to one of it.
  void AddNumber(DType kind, const std::byte* value);
  void AddBytes(absl::string_view value);
  void EndFeature(absl::string_view name, DType kind);
  void AddFeature(absl::string_view name, absl::string_view serialized);

  // Appends the Example to `out`, and starts the next.
  void Finish(std::string& out);

 private:
  void StartEntry(absl::string_view name, size_t feature_bytes);

  std::string values_;
  std::string entries_;
};

}  // namespace kiln

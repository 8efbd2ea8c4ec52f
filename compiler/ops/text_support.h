// What the families that read and make strings have in common.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/text_size.h"
#include "compiler/ops/host_context.h"

namespace kiln {

// Makes the strings of a tensor, one after another. Once they pass MaxTextBytes() or the run is
// interrupted, it ignores what it is given and status() says why.
class TextWriter {
 public:
  explicit TextWriter(HostRuntime& runtime) : runtime_(runtime) {}

  const absl::Status& status() const { return status_; }
  bool ok() const { return status_.ok(); }
  int64_t count() const { return std::ssize(strings_); }

  // Extends the current string.
  void Append(absl::string_view text);
  // Extends it, and starts the next.
  void End(absl::string_view text = {});

  // `dims` must have count() elements, unless there was an error.
  absl::StatusOr<Tensor> Finish(Dims dims) &&;

 private:
  bool Charge(int64_t bytes);

  HostRuntime& runtime_;
  std::vector<std::string> strings_;
  std::string current_;
  const int64_t most_bytes_ = MaxTextBytes();
  int64_t bytes_ = 0;
  int64_t work_ = 0;  // Since the last look at the runtime.
  absl::Status status_;
};

// Makes output 0 of `dims`, calling `write` to append the text of each element in turn.
absl::Status OutputStrings(HostContext& op, const Dims& dims,
                           absl::FunctionRef<absl::Status(int64_t, TextWriter&)> write);

// Each makes output 0 from input 0, string by string.
absl::Status MapStrings(HostContext& op,
                        absl::FunctionRef<absl::Status(absl::string_view, TextWriter&)> write);
absl::Status MapStringsToInts(HostContext& op, absl::FunctionRef<int64_t(absl::string_view)> map);

// For each element of a tensor of `dims`, the element of one of `from` that broadcasts to it.
class BroadcastIndex {
 public:
  BroadcastIndex(DimSpan from, DimSpan dims);
  int64_t operator()(int64_t index) const;

 private:
  Dims dims_;
  Dims strides_;
};

// The value of a vector that splits `count` elements into rows: from 0 to `count`, never falling.
absl::StatusOr<std::vector<int64_t>> ReadRowSplits(const Tensor& splits, int64_t count);

Tensor IntVector(DType dtype, absl::Span<const int64_t> values);

// A sparse tensor without its values.
struct SparsePattern {
  Tensor indices;
  Tensor shape;
};

// Sets outputs 0 to 2 to the indices, values and shape of the matrix whose rows, which `splits`
// delimit, are filled from the left.
absl::Status OutputSparseRows(HostContext& op, absl::Span<const int64_t> splits, Tensor values);

// Stores the number in `text`, which may have blanks around it, as an element of `numbers`.
absl::Status ParseNumber(absl::string_view text, Tensor& numbers, int64_t index);

// For messages: the start of `text`, escaped and in quotes.
std::string Excerpt(absl::string_view text);

}  // namespace kiln

#include "compiler/ops/text_support.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/element.h"

namespace kiln {
namespace {

constexpr int64_t kWorkBetweenPolls = 1 << 14;

bool ParseElement(absl::string_view text, Tensor& numbers, int64_t index) {
  const auto element = [&]<typename T>(T) {
    return reinterpret_cast<T*>(numbers.mutable_data()) + index;
  };
  switch (numbers.dtype()) {
    case DType::kF32:
      return absl::SimpleAtof(text, element(float{}));
    case DType::kF64:
      return absl::SimpleAtod(text, element(double{}));
    case DType::kI32:
      return absl::SimpleAtoi(text, element(int32_t{}));
    case DType::kI64:
      return absl::SimpleAtoi(text, element(int64_t{}));
    case DType::kU32:
      return absl::SimpleAtoi(text, element(uint32_t{}));
    case DType::kU64:
      return absl::SimpleAtoi(text, element(uint64_t{}));
    default:
      return false;
  }
}

absl::StatusOr<SparsePattern> PatternOfRows(absl::Span<const int64_t> splits) {
  KILN_ASSIGN_OR_RETURN(Tensor indices, Tensor::Allocate({DType::kI64, {splits.back(), 2}}));
  auto* next = reinterpret_cast<int64_t*>(indices.mutable_data());
  const int64_t rows = std::ssize(splits) - 1;
  int64_t longest = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t length = splits[row + 1] - splits[row];
    longest = std::max(longest, length);
    for (int64_t column = 0; column < length; ++column) {
      *next++ = row;
      *next++ = column;
    }
  }
  return SparsePattern{std::move(indices), IntVector(DType::kI64, {rows, longest})};
}

}  // namespace

bool TextWriter::Charge(int64_t bytes) {
  if (!ok()) return false;
  bytes_ += bytes;
  work_ += bytes + 1;
  if (bytes_ > most_bytes_) {
    status_ = CheckTextSize(0, static_cast<double>(bytes_));
  } else if (work_ > kWorkBetweenPolls) {
    work_ = 0;
    status_ = runtime_.Interrupted();
  }
  return ok();
}

void TextWriter::Append(absl::string_view text) {
  if (Charge(std::ssize(text))) current_.append(text.data(), text.size());
}

void TextWriter::End(absl::string_view text) {
  Append(text);
  if (Charge(kStringOverhead)) strings_.push_back(std::exchange(current_, {}));
}

absl::StatusOr<Tensor> TextWriter::Finish(Dims dims) && {
  KILN_RETURN_IF_ERROR(status_);
  return Tensor::FromStrings(std::move(dims), std::move(strings_));
}

absl::Status OutputStrings(HostContext& op, const Dims& dims,
                           absl::FunctionRef<absl::Status(int64_t, TextWriter&)> write) {
  KILN_RETURN_IF_ERROR(ValidateDims(dims));
  const int64_t size = NumElements(dims);
  KILN_RETURN_IF_ERROR(CheckTextSize(size, 0));
  TextWriter writer(op.runtime());
  for (int64_t i = 0; i < size && writer.ok(); ++i) {
    KILN_RETURN_IF_ERROR(write(i, writer));
    writer.End();
  }
  KILN_ASSIGN_OR_RETURN(Tensor strings, std::move(writer).Finish(dims));
  return op.Output(0, std::move(strings));
}

absl::Status MapStrings(HostContext& op,
                        absl::FunctionRef<absl::Status(absl::string_view, TextWriter&)> write) {
  const Tensor& input = op.Input(0);
  return OutputStrings(op, input.dims(),
                       [&](int64_t i, TextWriter& out) { return write(input.StringAt(i), out); });
}

absl::Status MapStringsToInts(HostContext& op, absl::FunctionRef<int64_t(absl::string_view)> map) {
  const Tensor& input = op.Input(0);
  KILN_ASSIGN_OR_RETURN(Tensor output, Tensor::Allocate({op.OutputType(0), input.dims()}));
  for (int64_t i = 0, size = input.size(); i < size; ++i) {
    if ((i + 1) % kWorkBetweenPolls == 0) KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    StoreInt(output.dtype(), output.mutable_data(), i, map(input.StringAt(i)));
  }
  return op.Output(0, std::move(output));
}

BroadcastIndex::BroadcastIndex(DimSpan from, DimSpan dims)
    : dims_(dims.end() - from.size(), dims.end()), strides_(RowMajorStrides(from)) {
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides_[axis] = 0;
  }
}

int64_t BroadcastIndex::operator()(int64_t index) const {
  int64_t source = 0;
  for (size_t axis = dims_.size(); axis-- > 0; index /= dims_[axis]) {
    source += index % dims_[axis] * strides_[axis];
  }
  return source;
}

absl::StatusOr<std::vector<int64_t>> ReadRowSplits(const Tensor& splits, int64_t count) {
  std::vector<int64_t> values = splits.ToInts();
  if (splits.rank() != 1 || values.empty() || values.front() != 0 || values.back() != count ||
      !std::ranges::is_sorted(values)) {
    return Invalid("expected a vector of row splits that rises from 0 to %d, got %s {%s}", count,
                   Print(splits.type()), PrintElements(splits, 10));
  }
  return values;
}

Tensor IntVector(DType dtype, absl::Span<const int64_t> values) {
  return Tensor::FromInts({dtype, {std::ssize(values)}}, values);
}

absl::Status OutputSparseRows(HostContext& op, absl::Span<const int64_t> splits, Tensor values) {
  KILN_ASSIGN_OR_RETURN(const SparsePattern pattern, PatternOfRows(splits));
  return op.Outputs({pattern.indices, std::move(values), pattern.shape});
}

absl::Status ParseNumber(absl::string_view text, Tensor& numbers, int64_t index) {
  if (ParseElement(text, numbers, index)) return absl::OkStatus();
  return Invalid("expected a number that fits %s, got %s", Name(numbers.dtype()), Excerpt(text));
}

std::string Excerpt(absl::string_view text) {
  constexpr size_t kShown = 100;
  return absl::StrCat("\"", absl::CEscape(text.substr(0, kShown)),
                      text.size() > kShown ? "\"..." : "\"");
}

}  // namespace kiln

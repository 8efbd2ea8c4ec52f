#include "formats/tensor_slice.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace kiln {
namespace {

bool AddAxis(absl::string_view text, TensorSlice& slice) {
  int64_t& start = slice.starts.emplace_back(0);
  int64_t& length = slice.lengths.emplace_back(TensorSlice::kWholeAxis);
  const std::pair<absl::string_view, absl::string_view> sides =
      absl::StrSplit(text, absl::MaxSplits(',', 1));
  return text == "-" || (absl::SimpleAtoi(sides.first, &start) &&
                         absl::SimpleAtoi(sides.second, &length) && length > 0);
}

// So that numbers sort as their bytes do: big-endian, in as many bytes as hold seven bits each,
// with that many leading bits flipped.
void AppendOrdered(int64_t value, std::string& key) {
  int bytes = 1;
  while (absl::int128(value) >> (7 * bytes - 1) > 0) ++bytes;
  const absl::int128 code = value ^ (absl::int128((1 << bytes) - 1) << (7 * bytes));
  while (bytes-- > 0) key += static_cast<char>(code >> (8 * bytes));
}

}  // namespace

TensorSlice TensorSlice::Whole(const Dims& shape) {
  return {shape, Dims(shape.size(), 0), Dims(shape.size(), kWholeAxis)};
}

absl::Status TensorSlice::Validate() const {
  KILN_RETURN_IF_ERROR(ValidateDims(shape));
  bool fits = starts.size() == shape.size();
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    fits = lengths[i] == kWholeAxis
               ? starts[i] == 0
               : starts[i] >= 0 && lengths[i] >= 0 && lengths[i] <= shape[i] - starts[i];
  }
  if (fits) return absl::OkStatus();
  return Invalid("a slice of %s from %s does not fit %s", Print(lengths), Print(starts),
                 Print(shape));
}

Dims TensorSlice::extents() const {
  Dims dims = lengths;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] == kWholeAxis) dims[i] = shape[i];
  }
  return dims;
}

absl::StatusOr<TensorSlice> ParseShapeAndSlice(absl::string_view text) {
  const std::vector<absl::string_view> words = absl::StrSplit(text, ' ');
  TensorSlice slice;
  bool parsed = words.size() > 1;
  for (size_t i = 0; parsed && i + 1 < words.size(); ++i) {
    parsed = absl::SimpleAtoi(words[i], &slice.shape.emplace_back());
  }
  for (absl::string_view axis : absl::StrSplit(words.back(), ':', absl::SkipEmpty())) {
    parsed = parsed && AddAxis(axis, slice);
  }
  if (!parsed) {
    return Invalid(R"(expected a shape and slice such as "4 2 2,2:-", got "%s")",
                   absl::CEscape(text));
  }
  KILN_RETURN_IF_ERROR(slice.Validate());
  return slice;
}

TensorSlice Intersect(const TensorSlice& a, const TensorSlice& b) {
  const Dims a_extents = a.extents();
  const Dims b_extents = b.extents();
  TensorSlice common{a.shape};
  for (size_t i = 0; i < a.shape.size(); ++i) {
    const int64_t start = std::max(a.starts[i], b.starts[i]);
    const int64_t end = std::min(a.starts[i] + a_extents[i], b.starts[i] + b_extents[i]);
    common.starts.push_back(start);
    common.lengths.push_back(std::max<int64_t>(end - start, 0));
  }
  return common;
}

std::string SliceKey(absl::string_view name, const TensorSlice& slice) {
  std::string key(1, '\0');
  for (const char c : name) {
    key += c;
    if (c == '\0' || c == '\xff') key += static_cast<char>(~c);
  }
  key += {'\0', '\1'};  // Ends the name.
  // The rank, after the count of its bytes.
  key += slice.shape.empty() ? std::string{'\0'}
                             : std::string{'\1', static_cast<char>(slice.shape.size())};
  for (size_t i = 0; i < slice.shape.size(); ++i) {
    AppendOrdered(slice.starts[i], key);
    AppendOrdered(slice.lengths[i], key);
  }
  return key;
}

}  // namespace kiln

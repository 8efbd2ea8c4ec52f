#include "formats/rows/rows.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace kiln {
namespace {

constexpr const char* kFormatNames[] = {"npy", "npz", "tfrecord", "csv", "jsonl", "images"};

template <typename T>
std::vector<T> Select(const std::vector<T>& values, absl::Span<const int64_t> keep) {
  std::vector<T> kept;
  if (values.empty()) return kept;
  kept.reserve(keep.size());
  for (const int64_t row : keep) kept.push_back(values[row]);
  return kept;
}

Tensor Select(const Tensor& values, absl::Span<const int64_t> keep) {
  if (!values.has_value()) return values;
  TensorType type = values.type();
  type.dims[0] = 1;
  const int64_t row_bytes = type.bytes();
  type.dims[0] = std::ssize(keep);
  const auto bytes = std::make_shared_for_overwrite<std::byte[]>(type.bytes() + 1);
  for (size_t i = 0; i < keep.size(); ++i) {
    std::memcpy(bytes.get() + i * row_bytes, values.data() + keep[i] * row_bytes, row_bytes);
  }
  return Tensor::Wrap(type, {bytes, bytes.get()}).OwningElements();
}

}  // namespace

std::string Name(RowFormat format) { return kFormatNames[static_cast<int>(format)]; }

std::optional<RowFormat> ParseRowFormat(absl::string_view name) {
  const auto* found = std::find(std::begin(kFormatNames), std::end(kFormatNames), name);
  if (found == std::end(kFormatNames)) return std::nullopt;
  return static_cast<RowFormat>(found - kFormatNames);
}

bool RowShape::Admits(DimSpan actual) const {
  return !dims || std::ranges::equal(*dims, actual, [](int64_t wanted, int64_t extent) {
    return wanted < 0 || wanted == extent;
  });
}

std::string Print(const RowShape& shape) {
  if (!shape.dims) return "[...]";
  const auto print = [](std::string* out, int64_t extent) {
    out->append(extent < 0 ? "?" : absl::StrCat(extent));
  };
  return absl::StrCat("[", absl::StrJoin(*shape.dims, ",", print), "]");
}

Rows SelectRows(const Rows& rows, absl::Span<const int64_t> keep) {
  Rows kept{.count = std::ssize(keep),
            .numbers = Select(rows.numbers, keep),
            .storage = rows.storage,
            .style = rows.style};
  for (const Tensor& field : rows.fields) kept.fields.push_back(Select(field, keep));
  for (const Column& column : rows.others) {
    kept.others.push_back(
        {column.name, column.kind, Select(column.cells, keep), Select(column.values, keep)});
  }
  return kept;
}

}  // namespace kiln

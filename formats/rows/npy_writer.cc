#include "formats/rows/npy_writer.h"

#include <utf8proc.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "formats/byte_coding.h"
#include "formats/npy.h"
#include "formats/rows/column_names.h"
#include "formats/rows/conversion.h"
#include "formats/rows/example_wire.h"
#include "formats/rows/json_row.h"

namespace kiln {
namespace {

constexpr size_t kMinWidth = 8;
// One long string pads all the others.
constexpr int64_t kMaxPaddedBytes = int64_t{1} << 30;
constexpr int64_t kMaxWidening = 64;
constexpr size_t kMaxStemBytes = 120;

// Calls `visit` with each character of `text`, and says whether that is UTF-8.
template <typename Visit>
bool ForEachCharacter(absl::string_view text, Visit visit) {
  while (!text.empty()) {
    int32_t code = static_cast<uint8_t>(text[0]);
    const int64_t bytes = code < 0x80
                              ? 1
                              : utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()),
                                                 std::ssize(text), &code);
    if (bytes < 0) return false;
    visit(code, text.substr(0, bytes));
    text.remove_prefix(bytes);
  }
  return true;
}

// `items` are bytes, or UTF-32.
absl::StatusOr<Piece> Padded(absl::Span<const absl::string_view> items, Dims row_dims, bool utf32) {
  const size_t unit = utf32 ? sizeof(int32_t) : 1;
  size_t width = kMinWidth * unit;
  for (const absl::string_view item : items) {
    if (absl::EndsWith(item, absl::string_view("\0\0\0\0", unit))) {
      return Invalid(
          ".npy would drop the NUL at the end of a string; use --output-format tfrecord");
    }
    width = std::max(width, std::bit_ceil(item.size()));
  }
  if (items.size() > kMaxPaddedBytes / width) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "%d strings padded to %d bytes are over the limit of %d; use another --output-format",
        items.size(), width, kMaxPaddedBytes));
  }
  Piece piece{.layout = EncodeNpyRowType({DType::kString, std::move(row_dims)}, width, utf32),
              .body = std::string(items.size() * width, '\0')};
  for (size_t i = 0; i < items.size(); ++i) items[i].copy(&piece.body[i * width], width);
  return piece;
}

absl::StatusOr<Piece> EncodeText(absl::Span<const absl::string_view> cells, bool is_json) {
  std::string codes;
  std::vector<size_t> starts = {0};
  const auto append = [&](int32_t code, absl::string_view) { AppendWord(code, codes); };
  std::string unquoted;
  for (absl::string_view cell : cells) {
    if (is_json && cell == "null") cell = {};
    if (is_json && absl::StartsWith(cell, "\"")) cell = unquoted = TextOfJson(cell);
    if (!ForEachCharacter(cell, append)) return Invalid("a cell is not UTF-8");
    starts.push_back(codes.size());
  }
  std::vector<absl::string_view> items;
  for (size_t i = 0; i < cells.size(); ++i) {
    items.emplace_back(codes.data() + starts[i], starts[i + 1] - starts[i]);
  }
  return Padded(items, {}, /*utf32=*/true);
}

absl::StatusOr<Piece> EncodeTensor(const Tensor& values) {
  if (!IsSupported(values.dtype())) return Invalid("a file cannot hold %s", Name(values.dtype()));
  const Dims row_dims(values.dims().begin() + 1, values.dims().end());
  if (values.dtype() == DType::kString) {
    std::vector<absl::string_view> items(values.size());
    for (size_t i = 0; i < items.size(); ++i) items[i] = values.StringAt(i);
    return Padded(items, row_dims, /*utf32=*/false);
  }
  KILN_ASSIGN_OR_RETURN(const NpyBytes bytes, EncodeNpy(values));
  const DType dtype = bytes.body.dtype();
  return Piece{.layout = EncodeNpyRowType({dtype, row_dims}, SizeOf(dtype), /*utf32=*/false),
               .body = std::string(bytes.body.raw())};
}

absl::StatusOr<Piece> EncodeFeatures(absl::Span<const absl::string_view> cells) {
  KILN_ASSIGN_OR_RETURN(const Tensor stacked, StackFeatures(cells));
  if (stacked.has_value()) return EncodeTensor(stacked);
  FeatureParser parser;
  std::vector<std::string> lists(cells.size());
  for (size_t row = 0; row < cells.size(); ++row) {
    if (cells[row].data() == nullptr) continue;
    KILN_ASSIGN_OR_RETURN(const Tensor values, parser.Parse(cells[row]));
    lists[row] = absl::StrCat("[", PrintElements(values, values.size()), "]");
  }
  return EncodeText(std::vector<absl::string_view>(lists.begin(), lists.end()), /*is_json=*/false);
}

absl::StatusOr<Piece> EncodeColumn(const Column& column) {
  if (column.kind == Column::Kind::kTensor) return EncodeTensor(column.values);
  if (column.kind == Column::Kind::kFeature) return EncodeFeatures(column.cells);
  return EncodeText(column.cells, column.kind == Column::Kind::kJson);
}

// The layout of strings: "<U16 2, 3" is "<U", 64 bytes and " 2, 3".
struct StringLayout {
  explicit StringLayout(absl::string_view layout) : kind(layout.substr(0, 2)) {
    if (kind != "<U" && kind != "|S") return;
    const size_t end = std::min(layout.find(' '), layout.size());
    dims = layout.substr(end);
    if (absl::SimpleAtoi(layout.substr(2, end - 2), &bytes) && kind == "<U") bytes *= 4;
  }

  absl::string_view kind;
  absl::string_view dims;
  int64_t bytes = 0;  // If they are not strings, 0.
};

std::string SafeStem(absl::string_view name) {
  std::string stem;
  ForEachCharacter(name, [&](int32_t code, absl::string_view bytes) {
    const bool safe = code >= 0xc0 || (code < 0x80 && (absl::ascii_isalnum(code) || code == '-'));
    if (stem.size() < kMaxStemBytes) absl::StrAppend(&stem, safe ? bytes : "_");
  });
  return stem.empty() ? "_" : stem;
}

}  // namespace

absl::StatusOr<EncodedRows> EncodeNpyRows(int64_t count, absl::Span<const Column> columns) {
  const std::vector<std::string> stems = NpyFileStems(DistinctNames(columns));
  EncodedRows encoded{.count = count};
  for (size_t i = 0; i < columns.size(); ++i) {
    absl::StatusOr<Piece> piece = EncodeColumn(columns[i]);
    if (!piece.ok()) return InColumn(columns[i].name, piece.status());
    piece->suffix = absl::StrCat(".", stems[i], ".npy");
    encoded.pieces.push_back(*std::move(piece));
  }
  return encoded;
}

void WidenNpyPiece(const std::string& layout, Piece& piece) {
  const StringLayout to(layout);
  const StringLayout from(piece.layout);
  if (from.kind != to.kind || from.dims != to.dims || from.bytes >= to.bytes ||
      to.bytes > from.bytes * kMaxWidening) {
    return;
  }
  const int64_t items = std::ssize(piece.body) / from.bytes;
  if (items > kMaxPaddedBytes / to.bytes) return;
  std::string body(items * to.bytes, '\0');
  for (int64_t i = 0; i < items; ++i)
    piece.body.copy(&body[i * to.bytes], from.bytes, i * from.bytes);
  piece.body = std::move(body);
  piece.layout = layout;
}

std::vector<std::string> NpyFileStems(absl::Span<const std::string> names) {
  std::vector<std::string> stems(names.size());
  absl::flat_hash_set<std::string> taken;
  for (size_t i = names.size(); i-- > 0;) {
    const std::string safe = stems[i] = SafeStem(names[i]);
    for (int copy = 2; !taken.insert(absl::AsciiStrToLower(stems[i])).second; ++copy) {
      stems[i] = absl::StrCat(safe, "-", copy);
    }
  }
  return stems;
}

}  // namespace kiln

// Comparing, joining, splitting and cutting strings of bytes.
#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "compiler/ir/formula.h"
#include "compiler/ops/text_support.h"

namespace kiln {
namespace {

absl::StatusOr<Dims> CommonDims(const Tensor& x, const Tensor& y) {
  if (std::optional<Dims> dims = BroadcastDims(x.dims(), y.dims())) return *std::move(dims);
  return Invalid("expected shapes that broadcast, got %s and %s", Print(x.dims()), Print(y.dims()));
}

template <bool kEqual>
absl::Status RunEquality(HostContext& op) {
  const Tensor& x = op.Input(0);
  const Tensor& y = op.Input(1);
  const absl::StatusOr<Dims> dims = CommonDims(x, y);
  if (!dims.ok()) {
    if (op.Bool("incompatible_shape_error")) return dims.status();
    return op.Output(0, Tensor::FromInts({DType::kBool}, {kEqual ? 0 : 1}));
  }
  KILN_ASSIGN_OR_RETURN(Tensor z, Tensor::Allocate({DType::kBool, *dims}));
  const BroadcastIndex in_x(x.dims(), *dims);
  const BroadcastIndex in_y(y.dims(), *dims);
  for (int64_t i = 0, size = z.size(); i < size; ++i) {
    if ((i + 1) % 4096 == 0) KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    z.mutable_data()[i] = std::byte{(x.StringAt(in_x(i)) == y.StringAt(in_y(i))) == kEqual};
  }
  return op.Output(0, std::move(z));
}

absl::Status RunAdd(HostContext& op) {
  const Tensor& x = op.Input(0);
  const Tensor& y = op.Input(1);
  KILN_ASSIGN_OR_RETURN(const Dims dims, CommonDims(x, y));
  KILN_RETURN_IF_ERROR(ValidateDims(dims));
  const BroadcastIndex in_x(x.dims(), dims);
  const BroadcastIndex in_y(y.dims(), dims);
  return OutputStrings(op, dims, [&](int64_t i, TextWriter& out) {
    out.Append(x.StringAt(in_x(i)));
    out.Append(y.StringAt(in_y(i)));
    return absl::OkStatus();
  });
}

absl::Status RunJoin(HostContext& op) {
  Dims dims;
  for (const Tensor& input : op.Inputs()) {
    if (dims.empty()) dims = input.dims();
    if (input.rank() > 0 && input.dims() != dims) {
      return Invalid("expected scalars or inputs of one shape, got %s and %s", Print(dims),
                     Print(input.dims()));
    }
  }
  const std::string& separator = op.String("separator");
  return OutputStrings(op, dims, [&](int64_t i, TextWriter& out) {
    for (const Tensor& input : op.Inputs()) {
      if (&input != op.Inputs().data()) out.Append(separator);
      out.Append(input.StringAt(input.rank() > 0 ? i : 0));
    }
    return absl::OkStatus();
  });
}

// The offset of element number `index` of the part of `x` that spans `axes`, the first fastest.
int64_t OffsetAlong(DimSpan dims, DimSpan strides, DimSpan axes, int64_t index) {
  int64_t offset = 0;
  for (const int64_t axis : axes) {
    offset += index % dims[axis] * strides[axis];
    index /= dims[axis];
  }
  return offset;
}

// The axes are joined in the order given, so the first one's strings end up side by side.
absl::Status RunReduceJoin(HostContext& op) {
  const Tensor& x = op.Input(0);
  Dims axes;
  for (const int64_t given : op.Input(1).ToInts()) {
    const int64_t axis = given < 0 ? given + x.rank() : given;
    if (axis < 0 || axis >= x.rank() || std::ranges::count(axes, axis) > 0) {
      return Invalid("expected distinct axes of %s, got %s", Print(x.type()),
                     PrintElements(op.Input(1), kMaxRank));
    }
    axes.push_back(axis);
  }
  Dims kept = OtherAxes(x.rank(), axes);
  Dims dims = x.dims();
  for (const int64_t axis : axes) dims[axis] = 1;
  if (!op.Bool("keep_dims")) dims = Pick(dims, kept);
  std::ranges::reverse(kept);
  const Dims strides = RowMajorStrides(x.dims());
  const int64_t count = NumElements(Pick(x.dims(), axes));
  const std::string& separator = op.String("separator");
  return OutputStrings(op, dims, [&](int64_t i, TextWriter& out) {
    const int64_t first = OffsetAlong(x.dims(), strides, kept, i);
    for (int64_t k = 0; k < count; ++k) {
      if (k > 0) out.Append(separator);
      out.Append(x.StringAt(first + OffsetAlong(x.dims(), strides, axes, k)));
    }
    return absl::OkStatus();
  });
}

// Makes an output of `dims` whose row rows[k], of `width` strings, has row k of `x` joined to it.
absl::Status JoinIntoRows(HostContext& op, const Tensor& x, absl::Span<const int64_t> rows,
                          const Dims& dims, int64_t width, absl::string_view separator) {
  using Member = std::pair<int64_t, int64_t>;  // To which row, and from which.
  std::vector<Member> members;
  for (const int64_t row : rows) members.emplace_back(row, members.size());
  std::ranges::sort(members);
  return OutputStrings(op, dims, [&](int64_t i, TextWriter& out) {
    bool begun = false;  // As in TensorFlow, no separator follows leading empty strings.
    for (const auto& [to, from] :
         std::ranges::equal_range(members, i / width, {}, &Member::first)) {
      const absl::string_view text = x.StringAt(from * width + i % width);
      if (begun) out.Append(separator);
      out.Append(text);
      begun = begun || !text.empty();
    }
    return absl::OkStatus();
  });
}

absl::Status RunSegmentJoin(HostContext& op) {
  const Tensor& x = op.Input(0);
  const Tensor& ids = op.Input(1);
  const int64_t segments = op.Input(2).IntAt(0);
  if (DimSpan(x.dims()).subspan(0, ids.rank()) != DimSpan(ids.dims())) {
    return Invalid("expected the shape %s of inputs to start with that of segment_ids, %s",
                   Print(x.dims()), Print(ids.dims()));
  }
  const std::vector<int64_t> rows = ids.ToInts();
  for (const int64_t id : rows) {
    if (id < 0 || id >= segments) return Invalid("segment %d is not in [0, %d)", id, segments);
  }
  const DimSpan row_dims = DimSpan(x.dims()).subspan(ids.rank());
  return JoinIntoRows(op, x, rows, Join({segments}, row_dims), NumElements(row_dims),
                      op.String("separator"));
}

// Updates that meet are added, which for strings is to join them.
absl::Status RunScatterNd(HostContext& op) {
  const Tensor& indices = op.Input(0);
  const Tensor& updates = op.Input(1);
  const Dims dims = Join(op.Input(2).ToInts(), {});
  KILN_RETURN_IF_ERROR(ValidateDims(dims));
  const int64_t depth = indices.dims().back();
  const DimSpan batch = DimSpan(indices.dims()).first(indices.rank() - 1);
  if (depth < 1 || depth > dims.size() ||
      updates.dims() != Join(batch, DimSpan(dims).subspan(depth))) {
    return Invalid("indices %s and updates %s do not fit the shape %s", Print(indices.dims()),
                   Print(updates.dims()), Print(dims));
  }
  std::vector<int64_t> rows(NumElements(batch));
  for (int64_t i = 0, size = indices.size(); i < size; ++i) {
    const int64_t index = indices.IntAt(i);
    const int64_t extent = dims[i % depth];
    if (index < 0 || index >= extent) return Invalid("index %d is not in [0, %d)", index, extent);
    rows[i / depth] = rows[i / depth] * extent + index;
  }
  return JoinIntoRows(op, updates, rows, dims, NumElements(DimSpan(dims).subspan(depth)), "");
}

absl::Status OutputPieces(HostContext& op,
                          absl::FunctionRef<void(absl::string_view, TextWriter&)> split) {
  TextWriter pieces(op.runtime());
  std::vector<int64_t> splits = {0};
  for (int64_t i = 0, size = op.Input(0).size(); i < size; ++i) {
    split(op.Input(0).StringAt(i), pieces);
    splits.push_back(pieces.count());
  }
  KILN_ASSIGN_OR_RETURN(Tensor values, std::move(pieces).Finish({splits.back()}));
  return OutputSparseRows(op, splits, std::move(values));
}

// Each byte of the delimiter splits. An empty one splits between all bytes.
absl::Status RunSplit(HostContext& op) {
  const absl::ByAnyChar delimiter(op.Input(1).StringAt(0));
  const bool skip_empty = op.Bool("skip_empty");
  return OutputPieces(op, [&](absl::string_view text, TextWriter& out) {
    if (text.empty()) return;
    for (const absl::string_view piece : absl::StrSplit(text, delimiter)) {
      if (!piece.empty() || !skip_empty) out.End(piece);
    }
  });
}

void SplitAtBlanks(absl::string_view text, int64_t max_splits, TextWriter& out) {
  text = absl::StripLeadingAsciiWhitespace(text);
  for (; max_splits != 0; --max_splits) {
    if (text.empty()) return;
    const size_t length = std::ranges::find_if(text, absl::ascii_isspace) - text.begin();
    out.End(text.substr(0, length));
    text = absl::StripLeadingAsciiWhitespace(text.substr(length));
  }
  out.End(text);
}

// Nearly Python's str.split.
absl::Status RunSplitV2(HostContext& op) {
  const absl::string_view separator = op.Input(1).StringAt(0);
  const int max_splits = std::clamp<int64_t>(op.Int("maxsplit"), -1, INT32_MAX);
  return OutputPieces(op, [&](absl::string_view text, TextWriter& out) {
    if (max_splits == 0) return out.End(text);
    if (separator.empty()) return SplitAtBlanks(text, max_splits, out);
    for (const absl::string_view piece :
         absl::StrSplit(text, absl::MaxSplits(absl::ByString(separator), max_splits))) {
      out.End(piece);
    }
  });
}

// Writes every run of `width` tokens, once `pad` pads are put at each end.
void WriteNGrams(HostContext& op, const Tensor& tokens, int64_t width, int64_t pad,
                 TextWriter& out) {
  const std::string& separator = op.String("separator");
  const std::string& left = op.String("left_pad");
  const std::string& right = op.String("right_pad");
  const int64_t count = tokens.size();
  for (int64_t first = -pad; first + width <= count + pad && out.ok(); ++first) {
    for (int64_t i = first; i < first + width && out.ok(); ++i) {
      if (i > first) out.Append(separator);
      out.Append(i < 0 ? left : i >= count ? right : tokens.StringAt(i));
    }
    out.End();
  }
}

absl::Status RunNGrams(HostContext& op) {
  const Tensor& data = op.Input(0);
  KILN_ASSIGN_OR_RETURN(const auto rows, ReadRowSplits(op.Input(1), data.size()));
  const int64_t pad = std::clamp<int64_t>(op.Int("pad_width"), -1, INT32_MAX);
  const DimSpan widths = op.Ints("ngram_widths");
  if (std::ranges::any_of(widths, [](int64_t width) { return width < 1 || width > INT32_MAX; })) {
    return Invalid("expected positive 32-bit ngram_widths, got %s", Print(widths));
  }
  TextWriter grams(op.runtime());
  std::vector<int64_t> splits(rows.size());
  // With no tokens at all, TensorFlow does not even make the n-grams that are all padding.
  for (size_t row = 0; row + 1 < rows.size() && data.size() > 0; ++row) {
    const Tensor tokens = data.Part(rows[row], {rows[row + 1] - rows[row]});
    for (const int64_t width : widths) {
      WriteNGrams(op, tokens, width, pad < 0 ? width - 1 : std::min(pad, width - 1), grams);
    }
    KILN_RETURN_IF_ERROR(grams.status());
    if (grams.count() == splits[row] && tokens.size() > 0 && op.Bool("preserve_short_sequences")) {
      if (pad < 0) return Invalid("expected a pad_width of 0 or more to preserve short sequences");
      WriteNGrams(op, tokens, tokens.size() + 2 * pad, pad, grams);
    }
    splits[row + 1] = grams.count();
  }
  KILN_ASSIGN_OR_RETURN(Tensor values, std::move(grams).Finish({splits.back()}));
  return op.Outputs({std::move(values), IntVector(op.OutputType(1), splits)});
}

absl::Status RunStrip(HostContext& op) {
  return MapStrings(op, [](absl::string_view text, TextWriter& out) {
    out.Append(absl::StripAsciiWhitespace(text));
    return absl::OkStatus();
  });
}

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

absl::Status RunLength(HostContext& op) {
  const bool in_bytes = op.String("unit") == "BYTE";
  return MapStringsToInts(op, [&](absl::string_view text) {
    return in_bytes ? std::ssize(text) : std::ranges::count_if(text, StartsCharacter);
  });
}

// A negative position counts from the end, and a negative length takes all the rest.
std::optional<absl::string_view> CutBytes(absl::string_view text, int64_t pos, int64_t length) {
  if (pos < -std::ssize(text) || pos > std::ssize(text)) return std::nullopt;
  return text.substr(pos < 0 ? text.size() + pos : pos, length);
}

// Here a negative length takes nothing, and may not go with a negative position.
std::optional<absl::string_view> CutCharacters(absl::string_view text, int64_t pos,
                                               int64_t length) {
  std::vector<size_t> starts;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i == 0 || i == text.size() || StartsCharacter(text[i])) starts.push_back(i);
  }
  const int64_t count = std::ssize(starts) - 1;
  if (pos < -count || pos > count || (pos < 0 && length < 0)) return std::nullopt;
  const int64_t first = pos < 0 ? count + pos : pos;
  const int64_t last = first + std::clamp<int64_t>(length, 0, count - first);
  return text.substr(starts[first], starts[last] - starts[first]);
}

absl::Status RunSubstr(HostContext& op) {
  const Tensor& x = op.Input(0);
  const Tensor& pos = op.Input(1);
  const Tensor& length = op.Input(2);
  if (pos.dims() != length.dims()) {
    return Invalid("expected pos and len of one shape, got %s and %s", Print(pos.dims()),
                   Print(length.dims()));
  }
  KILN_ASSIGN_OR_RETURN(const Dims dims, CommonDims(x, pos));
  KILN_RETURN_IF_ERROR(ValidateDims(dims));
  const BroadcastIndex in_x(x.dims(), dims);
  const BroadcastIndex in_pos(pos.dims(), dims);
  const auto cut = op.String("unit") == "BYTE" ? CutBytes : CutCharacters;
  return OutputStrings(op, dims, [&](int64_t i, TextWriter& out) {
    const absl::string_view text = x.StringAt(in_x(i));
    const int64_t at = in_pos(i);
    const std::optional<absl::string_view> part = cut(text, pos.IntAt(at), length.IntAt(at));
    if (!part) return Invalid("pos %d is out of range for %s", pos.IntAt(at), Excerpt(text));
    out.Append(*part);
    return absl::OkStatus();
  });
}

constexpr char kCompareArgs[] = "x: T, y: T -> z: bool";
constexpr char kCompare[] = "T: {string}; incompatible_shape_error: bool = true";

constexpr OpDef kOps[] = {
    {"Equal", kCompareArgs, kCompare, RunEquality<true>},
    {"NotEqual", kCompareArgs, kCompare, RunEquality<false>},
    {"Add", "x: T, y: T -> z: T", "T: {string}", RunAdd},
    {"AddV2", "x: T, y: T -> z: T", "T: {string}", RunAdd},
    {"StringJoin", "inputs: N*string -> output: string", "N: int; separator: string = ''", RunJoin},
    {"ReduceJoin", "inputs: string, reduction_indices: int32 -> output: string",
     "keep_dims: bool = false; separator: string = ''", RunReduceJoin},
    {"UnsortedSegmentJoin",
     "inputs: string, segment_ids: Tindices rank 1+, num_segments: Tnumsegments rank 0 -> "
     "output: string",
     "separator: string = ''; Tindices: {index}; Tnumsegments: {index} = int32", RunSegmentJoin},
    {"ScatterNd", "indices: Tindices rank 2+, updates: T, shape: Tindices rank 1 -> output: T",
     "T: {string}; Tindices: {index, int16}; bad_indices_policy: ''|'DEFAULT'|'ERROR' = ''",
     RunScatterNd},
    {"StringSplit",
     "input: string rank 1, delimiter: string rank 0 -> indices: int64, values: string, "
     "shape: int64",
     "skip_empty: bool = true", RunSplit},
    {"StringSplitV2",
     "input: string rank 1, sep: string rank 0 -> indices: int64, values: string, shape: int64",
     "maxsplit: int = -1", RunSplitV2},
    {"StringNGrams",
     "data: string rank 1, data_splits: Tsplits -> ngrams: string, ngrams_splits: Tsplits",
     "separator: string; ngram_widths: ints; left_pad: string; right_pad: string; pad_width: int; "
     "preserve_short_sequences: bool; Tsplits: {index} = int64",
     RunNGrams},
    {"StringStrip", "input: string -> output: string", "", RunStrip},
    {"StringLength", "input: string -> output: int32", "unit: 'BYTE'|'UTF8_CHAR' = 'BYTE'",
     RunLength},
    {"Substr", "input: string, pos: T, len: T -> output: string",
     "T: {index}; unit: 'BYTE'|'UTF8_CHAR' = 'BYTE'", RunSubstr},
};

}  // namespace

OpTable StringOps() { return kOps; }

}  // namespace kiln

// The diagonals and bands of matrices.
//
// Diagonal d holds the elements whose column - row is d. A band of diagonals is packed one to a
// row, the highest first, and those shorter than the longest are aligned left or right:
//
//   a b . .      diagonals 1 to -1,    b e h     d = 1
//   c d e .      RIGHT_LEFT            a d g     d = 0
//   . f g h                            c f .     d = -1, aligned left
//
// A band of one diagonal has no axis for the rows.
#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "compiler/ops/array_support.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

struct Band {
  int64_t lowest = 0;
  int64_t highest = 0;
  bool upper_right = false;  // Whether the diagonals above the main one are aligned right.
  bool lower_right = false;
  int64_t rows = 0;  // Of the matrix.
  int64_t columns = 0;

  int64_t count() const { return highest - lowest + 1; }
  int64_t longest() const {
    return std::min(rows + std::min<int64_t>(highest, 0), columns - std::max<int64_t>(lowest, 0));
  }
  Dims matrix() const { return {rows, columns}; }
  Dims packed() const { return count() == 1 ? Dims{longest()} : Dims{count(), longest()}; }

  Value Length(Value d) const { return Min(rows + Min(d, 0), columns - Max(d, 0)); }
  // Where diagonal `d` starts in its packed row.
  Value Indent(Value d) const {
    const Value slack = longest() - Length(d);
    return Select(d > 0, slack * int{upper_right}, slack * int{lower_right});
  }
};

// The first versions of the ops have no input `k`, and the second ones no `align`.
Band ReadBand(OpContext& op, int k_index) {
  Band band;
  if (k_index >= op.num_inputs()) return band;
  const Dims k = op.IntsInput(k_index, MaxRank(1));
  if (k.empty() || k.size() > 2 || k.front() > k.back()) {
    op.Invalid("expected k to be a diagonal, or the lowest and the highest, got %s", Print(k));
    return band;
  }
  const std::string align = op.HasAttr("align") ? op.String("align") : "LEFT_LEFT";
  return {k.front(), k.back(), absl::StartsWith(align, "RIGHT"), absl::EndsWith(align, "RIGHT")};
}

Band ReadBandOf(OpContext& op, int k_index, Value matrices) {
  Band band = ReadBand(op, k_index);
  band.rows = matrices.dim(-2);
  band.columns = matrices.dim(-1);
  for (const int64_t d : {band.lowest, band.highest}) {
    if (d != 0 && (d <= -band.rows || d >= band.columns)) {
      op.Invalid("expected a diagonal of %s, got %d", Print(matrices.type()), d);
    }
  }
  return band;
}

Value Filler(OpContext& op, int index) {
  if (index < op.num_inputs()) return Reshape(op.Input(index), {});
  return op.builder().Scalar(op.Type("T"), 0);
}

// `x` with its last `count` axes replaced by `dims`.
Dims WithLast(Value x, int count, DimSpan dims) {
  return Join(DimSpan(x.dims()).first(std::max(x.rank() - count, 0)), dims);
}

// Column - row, for each element of a matrix.
Value DiagonalNumbers(Builder& builder, DimSpan matrix) {
  return Coordinates(builder, matrix, 1) - Coordinates(builder, matrix, 0);
}

// Matrices with the diagonals of `packed` in the band, and `background` elsewhere.
Value Unpack(const Band& band, Value packed, Value background) {
  Builder& builder = packed.builder();
  const Value d = DiagonalNumbers(builder, band.matrix());
  if (!builder.ok()) return packed;
  const Value inside = (d >= band.lowest) & (d <= band.highest);
  if (band.count() == 1) {
    // An upper diagonal has an element per row and a lower one per column, so a broadcast does.
    const bool upper = band.lowest >= 0;
    Dims high(packed.rank(), 0);
    high.back() = (upper ? band.rows : band.columns) - band.longest();
    const Value line = Pad(packed, 0, Dims(packed.rank(), 0), high);
    return Select(inside, ExpandDims(line, upper ? -1 : -2), background);
  }
  const Value along =
      Min(Coordinates(builder, band.matrix(), 0), Coordinates(builder, band.matrix(), 1));
  const Value position = Convert(band.highest - d, DType::kI64) * band.longest() +
                         Convert(along + band.Indent(d), DType::kI64);
  const Value flat = Reshape(packed, WithLast(packed, 2, {NumElements(band.packed())}));
  return Select(inside, GatherAxis(flat, -1, position), background);
}

Value Pack(const Band& band, Value matrices, Value filler) {
  Builder& builder = matrices.builder();
  const Value flat = Reshape(matrices, WithLast(matrices, 2, {band.rows * band.columns}));
  if (band.count() == 1) {
    const int64_t first = band.lowest >= 0 ? band.lowest : -band.lowest * band.columns;
    return SliceAxis(flat, -1, first, band.longest(), band.columns + 1);
  }
  const Value d = band.highest - builder.Iota({DType::kI64, {band.count(), 1}}, 0);
  const Value along = builder.Iota({DType::kI64, {band.longest()}}, 0) - band.Indent(d);
  const Value position = (along - Min(d, 0)) * band.columns + along + Max(d, 0);
  return Select((along >= 0) & (along < band.Length(d)), GatherAxis(flat, -1, position), filler);
}

// Sets the matrix's size: as given, or for -1 the least that holds diagonals of `length`.
void ChooseSize(OpContext& op, int64_t length, Band& band) {
  const int64_t rows = op.num_inputs() > 2 ? op.IntInput(2) : -1;
  const int64_t columns = op.num_inputs() > 3 ? op.IntInput(3) : -1;
  const int64_t min_rows = length - std::min<int64_t>(band.highest, 0);
  const int64_t min_columns = length + std::max<int64_t>(band.lowest, 0);
  band.rows = rows == -1 ? min_rows : rows;
  band.columns = columns == -1 ? min_columns : columns;
  if (rows == -1 && columns == -1) band.rows = band.columns = std::max(min_rows, min_columns);
  if (band.longest() != length) {
    op.Invalid("expected a size whose longest diagonal in the band has %d elements, got %s", length,
               Print(band.matrix()));
  }
}

void LowerMatrixDiag(OpContext& op) {
  Band band = ReadBand(op, 1);
  const Value packed = op.Input(0, MinRank(band.count() == 1 ? 1 : 2));
  if (band.count() > 1 && packed.dim(-2) != band.count()) {
    return op.Invalid("expected %d diagonals, got %s", band.count(), Print(packed.type()));
  }
  ChooseSize(op, packed.dim(-1), band);
  op.Output(0, Unpack(band, packed, Filler(op, 4)));
}

void LowerMatrixDiagPart(OpContext& op) {
  const Value matrices = op.Input(0, MinRank(2));
  const Band band = ReadBandOf(op, 1, matrices);
  if (op.ok()) op.Output(0, Pack(band, matrices, Filler(op, 2)));
}

void LowerMatrixSetDiag(OpContext& op) {
  const Value matrices = op.Input(0, MinRank(2));
  const Value packed = op.Input(1);
  const Band band = ReadBandOf(op, 2, matrices);
  if (const Dims dims = WithLast(matrices, 2, band.packed()); packed.dims() != dims) {
    return op.Invalid("expected diagonals of shape %s for %s, got %s", Print(dims),
                      Print(matrices.type()), Print(packed.type()));
  }
  op.Output(0, Unpack(band, packed, matrices));
}

// Diag and DiagPart see a tensor of shape S + S as a square matrix.

void LowerDiag(OpContext& op) {
  const Value x = op.Input(0, MinRank(1));
  const Band main{.rows = x.size(), .columns = x.size()};
  const Value square = Unpack(main, Reshape(x, {x.size()}), Filler(op, 1));
  op.Output(0, Reshape(square, Join(x.dims(), x.dims())));
}

void LowerDiagPart(OpContext& op) {
  const Value x = op.Input(0);
  const Dims half(x.dims().begin(), x.dims().begin() + x.rank() / 2);
  if (x.dims() != Join(half, half)) {
    return op.Invalid("expected a shape with two equal halves, got %s", Print(x.type()));
  }
  const int64_t n = NumElements(half);
  op.Output(0, Reshape(SliceAxis(Reshape(x, {n * n}), 0, 0, n, n + 1), half));
}

// How many diagonals to keep on one side, as `dtype`. A negative number keeps all `limit`.
Value BandWidth(OpContext& op, int index, const char* name, int64_t limit, DType dtype) {
  const Value width = Convert(op.Input(index, Rank(0)), DType::kI64);
  op.Check(width <= limit, absl::StrFormat("expected %s to be at most %d, got {}", name, limit),
           {width});
  return Convert(Select(width < 0, limit, width), dtype);
}

void LowerMatrixBandPart(OpContext& op) {
  const Value x = op.Input(0, MinRank(2));
  const Value d = DiagonalNumbers(op.builder(), {x.dim(-2), x.dim(-1)});
  const Value lower = BandWidth(op, 1, "num_lower", x.dim(-2), d.dtype());
  const Value upper = BandWidth(op, 2, "num_upper", x.dim(-1), d.dtype());
  op.Output(0, Select((d >= -lower) & (d <= upper), x, 0));
}

constexpr char kAnyT[] = "T: {any}";
constexpr char kAligned[] =
    "T: {any}; align: 'LEFT_RIGHT'|'RIGHT_LEFT'|'LEFT_LEFT'|'RIGHT_RIGHT' = 'RIGHT_LEFT'";
constexpr char kDiagArgs[] =
    "diagonal: T, const k: int32, const num_rows: int32, const num_cols: int32, padding_value: T "
    "-> output: T";
constexpr char kPartArgs[] = "input: T, const k: int32, padding_value: T -> diagonal: T";
constexpr char kSetArgs[] = "input: T, diagonal: T, const k: int32 -> output: T";

constexpr OpDef kOps[] = {
    {"Diag", "diagonal: T -> output: T", "T: {floats, index, complex}", LowerDiag},
    {"DiagPart", "input: T -> diagonal: T", "T: {floats, index, complex}", LowerDiagPart},
    {"MatrixDiag", "diagonal: T -> output: T", kAnyT, LowerMatrixDiag},
    {"MatrixDiagV2", kDiagArgs, kAnyT, LowerMatrixDiag},
    {"MatrixDiagV3", kDiagArgs, kAligned, LowerMatrixDiag},
    {"MatrixDiagPart", "input: T -> diagonal: T", kAnyT, LowerMatrixDiagPart},
    {"MatrixDiagPartV2", kPartArgs, kAnyT, LowerMatrixDiagPart},
    {"MatrixDiagPartV3", kPartArgs, kAligned, LowerMatrixDiagPart},
    {"MatrixSetDiag", "input: T, diagonal: T -> output: T", kAnyT, LowerMatrixSetDiag},
    {"MatrixSetDiagV2", kSetArgs, kAnyT, LowerMatrixSetDiag},
    {"MatrixSetDiagV3", kSetArgs, kAligned, LowerMatrixSetDiag},
    {"MatrixBandPart", "input: T, num_lower: Tindex, num_upper: Tindex -> band: T",
     "T: {any}; Tindex: {index} = int64", LowerMatrixBandPart},
};

}  // namespace

OpTable DiagonalOps() { return kOps; }

}  // namespace kiln

// The matrices are those of Toom-Cook interpolation at 0, at pairs of opposite points, and at
// infinity, in that order. Opposite points share their even and odd parts, which halves the work.
// For m = 4, the pairs at 5/8 and 3/2 lose a few times less accuracy than the usual 1 and 2.
#include "devices/cpu/winograd_emitter.h"

#include <cstddef>
#include <utility>

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

using Line = std::vector<Expr>;

constexpr int kWord = sizeof(int64_t);
constexpr double kP = 0.625;
constexpr double kQ = 1.5;

// B' d. The row of each point has the coefficients of the product of (x - other point).
Line FromPatch(const Line& d) {
  if (d.size() == 4) return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  const auto end = [&](int i) {
    return Fma(d[i], kP * kP * kQ * kQ, Fma(d[i + 2], -(kP * kP + kQ * kQ), d[i + 4]));
  };
  Line points = {end(0)};
  for (const auto& [point, other] : {std::pair(kP, kQ), std::pair(kQ, kP)}) {
    const Expr even = Fma(d[2], -other * other, d[4]);
    const Expr odd = Fma(d[1], -other * other, d[3]);
    points.insert(points.end(), {Fma(odd, point, even), Fma(odd, -point, even)});
  }
  points.push_back(end(1));
  return points;
}

// A' x. Row i has each point to the power i.
Line ToResults(const Line& x) {
  const Expr p_even = x[1] + x[2];
  const Expr p_odd = x[1] - x[2];
  if (x.size() == 4) return {x[0] + p_even, p_odd + x[3]};
  const Expr q_even = x[3] + x[4];
  const Expr q_odd = x[3] - x[4];
  return {x[0] + p_even + q_even, Fma(p_odd, kP, q_odd * kQ),
          Fma(p_even, kP * kP, q_even * (kQ * kQ)),
          Fma(p_odd, kP * kP * kP, Fma(q_odd, kQ * kQ * kQ, x[5]))};
}

// Applies `transform` down each of `size` columns and then along each row.
void Transform2d(int size, Line (*transform)(const Line&),
                 absl::FunctionRef<Expr(int row, int column)> load,
                 absl::FunctionRef<void(int row, int column, Expr)> store) {
  std::vector<Line> rows;
  for (int column = 0; column < size; ++column) {
    Line line;
    for (int row = 0; row < size; ++row) line.push_back(load(row, column));
    line = transform(line);
    rows.resize(line.size());
    for (size_t row = 0; row < line.size(); ++row) rows[row].push_back(line[row]);
  }
  for (int row = 0; row < rows.size(); ++row) {
    const Line line = transform(rows[row]);
    for (int column = 0; column < line.size(); ++column) store(row, column, line[column]);
  }
}

Expr Word(Expr args, size_t offset) {
  return args.code->Load(DType::kI64, kScalar, args + static_cast<double>(offset));
}

// Steps through addresses, so that no register has to hold each multiple of the step.
class Cursor {
 public:
  Cursor(Expr first, Expr step) : at_(first), step_(step) {}
  Expr Next() { return std::exchange(at_, at_ + step_); }

 private:
  Expr at_;
  const Expr step_;
};

void EmitPatch(int size, Code& code, Expr args) {
  const int lanes = code.target().Lanes(DType::kF32);
  const Expr channels = Word(args, offsetof(PatchArgs, channels));
  code.Repeat((channels + (lanes - 1)) / lanes, [&](Expr vector) {
    const Expr mask = code.Iota(DType::kI32, lanes) < Cast(channels - vector * lanes, DType::kI32);
    const Expr offset = vector * code.target().vector_bytes;
    Line rows;
    for (int i = 0; i < size; ++i) {
      rows.push_back(Word(args, offsetof(PatchArgs, rows) + size_t{kWord} * i) + offset);
    }
    Cursor points(Word(args, offsetof(PatchArgs, points)) + offset,
                  Word(args, offsetof(PatchArgs, point_step)));
    Transform2d(
        size, FromPatch,
        [&](int row, int column) {
          const Expr along = Word(args, offsetof(PatchArgs, columns) + size_t{kWord} * column);
          return code.Load(DType::kF32, lanes, rows[row] + along, mask);
        },
        [&](int /*row*/, int /*column*/, Expr value) { code.Store(value, points.Next()); });
  });
}

void EmitProduct(int size, Code& code, Expr args) {
  const int lanes = code.target().Lanes(DType::kF32);
  const int vector_bytes = code.target().vector_bytes;
  const Expr vectors = Word(args, offsetof(ProductArgs, vectors));
  const Local zero(code.Number(DType::kF32, lanes, 0));  // Or NaN, once a result is not finite.
  code.Repeat(vectors, [&](Expr vector) {
    const Expr step = Word(args, offsetof(ProductArgs, point_step));
    Cursor cursor(Word(args, offsetof(ProductArgs, points)) + vector * vector_bytes, step * size);
    Line rows;
    for (int i = 0; i < size; ++i) rows.push_back(cursor.Next());
    const Expr results = Word(args, offsetof(ProductArgs, results)) + vector * vector_bytes;
    const Expr line_step = Word(args, offsetof(ProductArgs, line_step));
    Line lines(size);
    Transform2d(
        size, ToResults,
        [&](int row, int column) {
          return code.Load(DType::kF32, lanes, rows[row] + step * column);
        },
        [&](int row, int column, Expr value) {
          code.Store(value, results + line_step * row + vectors * (vector_bytes * column));
          lines[row] = column == 0 ? value : lines[row] + value;
          if (column == size - 3) zero.Set(Fma(lines[row], 0, *zero));
        });
  });
  Expr total = *zero;
  for (int half = lanes / 2; half > 0; half /= 2) {
    total = LanesOf(total, 0, half) + LanesOf(total, half, half);
  }
  code.Store(Cast(Eq(FirstLane(total), 0), DType::kI64), args + offsetof(ProductArgs, all_finite));
}

}  // namespace

std::vector<double> WinogradFilterMatrix(int m) {
  const std::vector<double> points =
      m == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, kP, -kP, kQ, -kQ};
  std::vector<double> matrix;
  for (double point : points) {
    double scale = 1;
    for (double other : points) scale /= other == point ? 1 : point - other;
    matrix.insert(matrix.end(), {scale, scale * point, scale * point * point});
  }
  matrix.insert(matrix.end(), {0, 0, 1});
  return matrix;
}

void EmitWinogradTransforms(int m, Code& code) {
  code.Function(absl::StrCat("winograd_patch_", m), 1,
                [&](absl::Span<const Expr> args) { EmitPatch(m + 2, code, args[0]); });
  code.Function(absl::StrCat("winograd_product_", m), 1,
                [&](absl::Span<const Expr> args) { EmitProduct(m + 2, code, args[0]); });
}

}  // namespace kiln

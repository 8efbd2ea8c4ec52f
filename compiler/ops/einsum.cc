// Every axis gets a label: its letter, or a negative number if an ellipsis covers it, counted from
// the ellipsis's end so that operands align as in broadcasting. Each operand then loses its
// repeated labels (a diagonal) and those that nothing else mentions (a sum). What remains is
//
//   [batch.., left only, shared] x [batch.., shared, right only]
//
// and a last transpose, which spreads the values along a diagonal where the result repeats a label.
#include "compiler/ops/einsum.h"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"

namespace kiln {
namespace {

constexpr absl::string_view kEllipsis = "...";

using Labels = Dims;

struct Term {
  Value value;
  Labels labels;  // One per axis.
};

bool Has(DimSpan labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

int64_t AxisOf(DimSpan labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

Dims AxesOf(const Term& term, DimSpan labels) {
  Dims axes;
  for (int64_t label : labels) axes.push_back(AxisOf(term.labels, label));
  return axes;
}

Dims ExtentsOf(const Term& term, DimSpan labels) {
  return Pick(term.value.dims(), AxesOf(term, labels));
}

Labels Common(Labels labels, DimSpan others) {
  labels.erase(std::ranges::remove_if(labels, [&](int64_t l) { return !Has(others, l); }).begin(),
               labels.end());
  return labels;
}

Labels Without(Labels labels, DimSpan others) {
  labels.erase(std::ranges::remove_if(labels, [&](int64_t l) { return Has(others, l); }).begin(),
               labels.end());
  return labels;
}

// `covered` is the number of axes that an ellipsis stands for.
absl::StatusOr<Labels> ParseLabels(absl::string_view text, int64_t covered) {
  const std::vector<absl::string_view> sides = absl::StrSplit(text, absl::MaxSplits(kEllipsis, 1));
  Labels labels;
  for (size_t side = 0; side < sides.size(); ++side) {
    if (side == 1) labels = Join(labels, AxisRange(-covered, 0));
    for (const unsigned char letter : sides[side]) {
      if (letter == '.') return Invalid("expected dots only in one ellipsis");
      labels.push_back(letter);
    }
  }
  if (labels.size() > kMaxRank) return Invalid("expected at most %d labels", kMaxRank);
  return labels;
}

struct Equation {
  std::vector<Term> terms;
  Labels result;
};

absl::Status CheckLabels(const Equation& equation) {
  std::map<int64_t, int64_t> extents;
  for (const Term& term : equation.terms) {
    for (int axis = 0; axis < term.value.rank(); ++axis) {
      const int64_t label = term.labels[axis];
      const int64_t extent = extents.try_emplace(label, term.value.dim(axis)).first->second;
      if (label < 0 && !Has(equation.result, label)) {
        return Invalid("expected an ellipsis in the result");
      }
      if (label >= 0 && extent != term.value.dim(axis)) {
        return Invalid("expected one extent per label, got %d and %d", extent,
                       term.value.dim(axis));
      }
    }
  }
  for (int64_t label : equation.result) {
    if (!extents.contains(label)) return Invalid("expected the result's labels in an operand");
  }
  return absl::OkStatus();
}

absl::StatusOr<Equation> Parse(absl::string_view text, absl::Span<const Value> operands) {
  const std::vector<absl::string_view> sides = absl::StrSplit(text, "->");
  if (sides.size() != 2) return Invalid("expected exactly one \"->\"");
  const std::vector<absl::string_view> inputs = absl::StrSplit(sides[0], ',');
  if (inputs.size() != operands.size() || inputs.size() > 2) {
    return Invalid("expected one or two operands, each with labels, got %d", operands.size());
  }
  Equation equation;
  int64_t broadcast_rank = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t covered = operands[i].rank() - std::ssize(inputs[i]) + std::ssize(kEllipsis);
    KILN_ASSIGN_OR_RETURN(const Labels labels, ParseLabels(inputs[i], covered));
    if (labels.size() != operands[i].rank()) {
      return Invalid("expected a label per axis of %s", Print(operands[i].type()));
    }
    if (absl::StrContains(inputs[i], kEllipsis)) broadcast_rank = std::max(broadcast_rank, covered);
    equation.terms.push_back({operands[i], labels});
  }
  KILN_ASSIGN_OR_RETURN(equation.result, ParseLabels(sides[1], broadcast_rank));
  KILN_RETURN_IF_ERROR(CheckLabels(equation));
  return equation;
}

// Leaves each label on one axis.
Term TakeDiagonals(const Term& term) {
  for (int64_t second = 0; second < term.labels.size(); ++second) {
    const int64_t label = term.labels[second];
    const int64_t first = AxisOf(term.labels, label);
    if (first == second) continue;
    const int64_t n = term.value.dim(first);
    const Dims others = OtherAxes(term.value.rank(), {first, second});
    const Value flat = Reshape(Transpose(term.value, Join(others, {first, second})),
                               Join(Pick(term.value.dims(), others), {n * n}));
    if (!flat.builder().ok()) break;
    return TakeDiagonals(
        {SliceAxis(flat, -1, 0, n, n + 1), Join(Pick(term.labels, others), {label})});
  }
  return term;
}

Term SumAllBut(const Term& term, DimSpan kept) {
  return {ReduceSum(term.value, AxesOf(term, Without(term.labels, kept))),
          Common(term.labels, kept)};
}

// The term as [batch.., rows, columns].
Value AsMatrices(const Term& term, DimSpan batch, DimSpan rows, DimSpan columns) {
  const Dims matrix = {NumElements(ExtentsOf(term, rows)), NumElements(ExtentsOf(term, columns))};
  return Reshape(Transpose(term.value, AxesOf(term, Join(batch, Join(rows, columns)))),
                 Join(ExtentsOf(term, batch), matrix));
}

Term Contract(const Term& a, const Term& b, DimSpan result) {
  const Labels shared = Common(a.labels, b.labels);
  const Labels batch = Common(shared, result);
  const Labels inner = Without(shared, result);
  const Labels rows = Without(a.labels, shared);
  const Labels columns = Without(b.labels, shared);
  const Value left = AsMatrices(a, batch, rows, inner);
  const Value right = AsMatrices(b, batch, inner, columns);
  // With nothing to sum, an elementwise product can fuse with its neighbours.
  const Value product = inner.empty() ? left * right : BatchedDot(left, right);
  if (!product.builder().ok()) return a;
  const Dims dims = Join(DimSpan(product.dims()).first(batch.size()),
                         Join(ExtentsOf(a, rows), ExtentsOf(b, columns)));
  return {Reshape(product, dims), Join(batch, Join(rows, columns))};
}

Value Arrange(const Term& term, DimSpan result) {
  Dims firsts;
  for (int64_t axis = 0; axis < result.size(); ++axis) {
    if (AxisOf(result, result[axis]) == axis) firsts.push_back(axis);
  }
  const TensorType positions{DType::kI64, ExtentsOf(term, result)};
  Value x = Transpose(term.value, AxesOf(term, Pick(result, firsts)));
  x = BroadcastAlong(x, positions.dims, firsts);
  Builder& builder = x.builder();
  for (int64_t axis : OtherAxes(std::ssize(result), firsts)) {
    const int64_t first = AxisOf(result, result[axis]);
    x = Select(Eq(builder.Iota(positions, first), builder.Iota(positions, axis)), x, 0);
  }
  return x;
}

}  // namespace

Value BatchedDot(Value a, Value b) {
  if (a.rank() <= 2 || b.rank() < 2 || b.rank() > a.rank() || a.dim(-1) != b.dim(-2) ||
      NumElements(DimSpan(b.dims()).first(b.rank() - 2)) != 1) {
    return Dot(a, b);
  }
  const DimSpan rows = DimSpan(a.dims()).first(a.rank() - 1);
  const Value product =
      Dot(Reshape(a, {NumElements(rows), a.dim(-1)}), Reshape(b, {b.dim(-2), b.dim(-1)}));
  return Reshape(product, Join(rows, {b.dim(-1)}));
}

Value Einsum(absl::string_view equation, absl::Span<const Value> operands) {
  Builder& builder = operands.at(0).builder();
  const absl::StatusOr<Equation> parsed = Parse(equation, operands);
  if (!parsed.ok()) {
    return builder.Fail(
        Annotate(parsed.status(), absl::StrFormat("equation \"%s\"", absl::CEscape(equation))));
  }
  const auto& [terms, result] = *parsed;
  std::vector<Term> reduced;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Labels kept = terms.size() == 2 ? Join(result, terms[1 - i].labels) : result;
    reduced.push_back(SumAllBut(TakeDiagonals(terms[i]), kept));
  }
  if (builder.ok() && reduced.size() == 2) reduced[0] = Contract(reduced[0], reduced[1], result);
  return builder.ok() ? Arrange(reduced[0], result) : operands[0];
}

}  // namespace kiln

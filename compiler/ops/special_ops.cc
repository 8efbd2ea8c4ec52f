// Elementwise functions that come from a library, and are computed in double precision.
#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "base/complex.h"
#include "compiler/ir/formula.h"
#include "compiler/numerics/special.h"
#include "compiler/ops/host_context.h"

namespace kiln {
namespace {

using Operands = std::array<Complex, 3>;

constexpr int64_t kElementsPerPoll = 1 << 10;

// The strides that read `x` as if it were broadcast to `rank`.
Dims StretchedStrides(const Tensor& x, size_t rank) {
  Dims strides = RowMajorStrides(x.dims());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dims()[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - strides.size(), 0);
  return strides;
}

absl::Status MapElements(HostContext& op, Complex (*function)(const Operands&)) {
  Dims dims;
  for (const Tensor& input : op.Inputs()) {
    const std::optional<Dims> joint = BroadcastDims(dims, input.dims());
    if (!joint) {
      return Invalid("expected shapes that broadcast together, got %s and %s", Print(dims),
                     Print(input.dims()));
    }
    dims = *joint;
  }
  KILN_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate({op.OutputType(0), dims}));
  std::vector<Dims> strides;
  for (const Tensor& input : op.Inputs()) strides.push_back(StretchedStrides(input, dims.size()));

  Dims index(dims.size(), 0);
  Operands operands;
  for (int64_t i = 0, count = result.size(); i < count; ++i, NextIndex(dims, index)) {
    if ((i + 1) % kElementsPerPoll == 0) KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    for (int k = 0; k < op.num_inputs(); ++k) {
      const int64_t at =
          std::inner_product(index.begin(), index.end(), strides[k].begin(), int64_t{0});
      operands[k] = ComplexAt(op.Input(k), at);
    }
    StoreComplex(result, i, function(operands));
  }
  return op.Output(0, std::move(result));
}

template <double (*kFunction)(double)>
absl::Status OfReals(HostContext& op) {
  return MapElements(op, [](const Operands& x) -> Complex { return kFunction(x[0].real()); });
}

template <double (*kFunction)(double, double)>
absl::Status OfReals(HostContext& op) {
  return MapElements(
      op, [](const Operands& x) -> Complex { return kFunction(x[0].real(), x[1].real()); });
}

absl::Status RunBetainc(HostContext& op) {
  const Tensor widest = std::ranges::max(op.Inputs(), {}, &Tensor::rank);
  for (const Tensor& input : op.Inputs()) {
    if (input.rank() == 0 || input.dims() == widest.dims()) continue;
    return Invalid("expected scalars or equal shapes, got %s and %s", Print(widest.dims()),
                   Print(input.dims()));
  }
  return MapElements(op, [](const Operands& x) -> Complex {
    return special::Betainc(x[0].real(), x[1].real(), x[2].real());
  });
}

// The standard library knows the branch cuts, and what to do at infinity.
template <Complex (*kFunction)(const Complex&)>
absl::Status OfComplex(HostContext& op) {
  return MapElements(op, [](const Operands& z) { return kFunction(z[0]); });
}

Complex Rsqrt(const Complex& z) { return 1.0 / std::sqrt(z); }
Complex Sigmoid(const Complex& z) { return 1.0 / (1.0 + std::exp(-z)); }

Complex ComplexExpm1(const Complex& z) {
  const double half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

Complex ComplexLog1p(const Complex& z) {
  if (std::abs(z) > 0.5) return std::log(1.0 + z);
  return {std::log1p(2 * z.real() + std::norm(z)) / 2, std::arg(1.0 + z)};
}

absl::Status RunPow(HostContext& op) {
  return MapElements(op, [](const Operands& z) { return std::pow(z[0], z[1]); });
}

absl::Status RunXlogy(HostContext& op) {
  return MapElements(op, [](const Operands& z) { return z[0] == 0.0 ? 0 : z[0] * std::log(z[1]); });
}

absl::Status RunXlog1py(HostContext& op) {
  return MapElements(op,
                     [](const Operands& z) { return z[0] == 0.0 ? 0 : z[0] * ComplexLog1p(z[1]); });
}

constexpr char kOfX[] = "x: T -> y: T";
constexpr char kOfAX[] = "a: T, x: T -> z: T";
constexpr char kOfXY[] = "x: T, y: T -> z: T";
constexpr char kFloats[] = "T: {floats}";
constexpr char kWideFloats[] = "T: {float32, float64}";
constexpr char kComplex[] = "T: {complex}";

constexpr OpDef kOps[] = {
    {"Lgamma", kOfX, kFloats, OfReals<special::Lgamma>},
    {"Digamma", kOfX, kFloats, OfReals<special::Digamma>},
    {"Polygamma", kOfAX, kWideFloats, OfReals<special::Polygamma>},
    {"Zeta", "x: T, q: T -> z: T", kWideFloats, OfReals<special::Zeta>},
    {"Igamma", kOfAX, kFloats, OfReals<special::Igamma>},
    {"Igammac", kOfAX, kFloats, OfReals<special::Igammac>},
    {"IgammaGradA", kOfAX, kWideFloats, OfReals<special::IgammaGradA>},
    {"Betainc", "a: T, b: T, x: T -> z: T", kWideFloats, RunBetainc},
    {"Ndtri", kOfX, kWideFloats, OfReals<special::Ndtri>},
    {"Erfinv", kOfX, kWideFloats, OfReals<special::Erfinv>},
    {"BesselI0", kOfX, kFloats, OfReals<special::BesselI0>},
    {"BesselI0e", kOfX, kFloats, OfReals<special::BesselI0e>},
    {"BesselI1", kOfX, kFloats, OfReals<special::BesselI1>},
    {"BesselI1e", kOfX, kFloats, OfReals<special::BesselI1e>},
    {"BesselJ0", kOfX, kFloats, OfReals<special::BesselJ0>},
    {"BesselJ1", kOfX, kFloats, OfReals<special::BesselJ1>},
    {"BesselK0", kOfX, kFloats, OfReals<special::BesselK0>},
    {"BesselK0e", kOfX, kFloats, OfReals<special::BesselK0e>},
    {"BesselK1", kOfX, kFloats, OfReals<special::BesselK1>},
    {"BesselK1e", kOfX, kFloats, OfReals<special::BesselK1e>},
    {"BesselY0", kOfX, kFloats, OfReals<special::BesselY0>},
    {"BesselY1", kOfX, kFloats, OfReals<special::BesselY1>},
    {"Expint", kOfX, kWideFloats, OfReals<special::Expint>},
    {"Dawsn", kOfX, kWideFloats, OfReals<special::Dawsn>},
    {"FresnelCos", kOfX, kWideFloats, OfReals<special::FresnelCos>},
    {"FresnelSin", kOfX, kWideFloats, OfReals<special::FresnelSin>},
    {"Spence", kOfX, kWideFloats, OfReals<special::Spence>},
    {"Sqrt", kOfX, kComplex, OfComplex<std::sqrt>},
    {"Rsqrt", kOfX, kComplex, OfComplex<Rsqrt>},
    {"Expm1", kOfX, kComplex, OfComplex<ComplexExpm1>},
    {"Log", kOfX, kComplex, OfComplex<std::log>},
    {"Log1p", kOfX, kComplex, OfComplex<ComplexLog1p>},
    {"Sigmoid", kOfX, kComplex, OfComplex<Sigmoid>},
    {"Sin", kOfX, kComplex, OfComplex<std::sin>},
    {"Cos", kOfX, kComplex, OfComplex<std::cos>},
    {"Tan", kOfX, kComplex, OfComplex<std::tan>},
    {"Asin", kOfX, kComplex, OfComplex<std::asin>},
    {"Acos", kOfX, kComplex, OfComplex<std::acos>},
    {"Atan", kOfX, kComplex, OfComplex<std::atan>},
    {"Sinh", kOfX, kComplex, OfComplex<std::sinh>},
    {"Cosh", kOfX, kComplex, OfComplex<std::cosh>},
    {"Tanh", kOfX, kComplex, OfComplex<std::tanh>},
    {"Asinh", kOfX, kComplex, OfComplex<std::asinh>},
    {"Acosh", kOfX, kComplex, OfComplex<std::acosh>},
    {"Atanh", kOfX, kComplex, OfComplex<std::atanh>},
    {"Pow", kOfXY, kComplex, RunPow},
    {"Xlogy", kOfXY, kComplex, RunXlogy},
    {"Xlog1py", kOfXY, kComplex, RunXlog1py},
};

}  // namespace

OpTable SpecialOps() { return kOps; }

}  // namespace kiln

// Fourier transforms over the last one to three axes, an axis at a time, in double precision.
#include <algorithm>

#include "base/complex.h"
#include "compiler/numerics/fourier.h"
#include "compiler/ops/host_context.h"

namespace kiln {
namespace {

// The transform of every line along one axis.
struct AxisPass {
  int axis;
  int64_t length;
  int64_t read;     // If fewer than `length`, the rest are conjugates of these.
  int64_t written;  // The rest are dropped.
  bool inverse;
};

constexpr int64_t kElementsPerPoll = 1 << 14;

absl::StatusOr<Tensor> RunPass(HostContext& op, const Tensor& x, AxisPass pass, DType dtype) {
  if (pass.length > kMaxFourierLength) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "a transform of length %d is over the limit of %d", pass.length, kMaxFourierLength));
  }
  TensorType type{dtype, x.dims()};
  const int64_t extent = std::exchange(type.dims[pass.axis], pass.written);
  KILN_ASSIGN_OR_RETURN(Tensor y, Tensor::Allocate(type));
  KILN_ASSIGN_OR_RETURN(Tensor scratch, Tensor::Allocate({DType::kC128, {2, pass.length}}));
  auto* const line = reinterpret_cast<Complex*>(scratch.mutable_data());
  Complex* const spectrum = line + pass.length;

  const std::shared_ptr<FourierPlan> plan = FourierPlan::For(pass.length);
  const int64_t stride = RowMajorStrides(x.dims())[pass.axis];
  const int64_t lines_per_poll = CeilDiv(kElementsPerPoll, pass.length);
  const double scale = pass.inverse ? 1 / static_cast<double>(pass.length) : 1;
  // Between conjugates, the forward transform is the inverse.
  const auto oriented = [&](Complex z) { return pass.inverse ? std::conj(z) : z; };
  for (int64_t i = 0, lines = x.size() / extent; i < lines; ++i) {
    if ((i + 1) % lines_per_poll == 0) KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    const int64_t from = i / stride * extent * stride + i % stride;
    const int64_t to = i / stride * pass.written * stride + i % stride;
    for (int64_t j = 0; j < pass.read; ++j) line[j] = oriented(ComplexAt(x, from + j * stride));
    for (int64_t j = pass.read; j < pass.length; ++j) line[j] = std::conj(line[pass.length - j]);
    plan->Transform(line, spectrum);
    for (int64_t k = 0; k < pass.written; ++k) {
      StoreComplex(y, to + k * stride, oriented(spectrum[k]) * scale);
    }
  }
  return y;
}

absl::Status RunPasses(HostContext& op, absl::Span<const AxisPass> passes) {
  Tensor x = op.Input(0);
  TensorType type{op.OutputType(0), x.dims()};
  for (const AxisPass& pass : passes) type.dims[pass.axis] = pass.written;
  KILN_RETURN_IF_ERROR(ValidateDims(type.dims));
  if (x.size() == 0 || type.size() == 0) {
    KILN_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate(type));
    std::fill_n(zeros.mutable_data(), zeros.bytes(), std::byte{0});
    return op.Output(0, std::move(zeros));
  }
  for (const AxisPass& pass : passes) {
    const DType dtype = &pass == &passes.back() ? type.dtype : DType::kC128;
    KILN_ASSIGN_OR_RETURN(x, RunPass(op, x, pass, dtype));
  }
  return op.Output(0, std::move(x));
}

template <int kAxes, bool kInverse>
absl::Status RunComplex(HostContext& op) {
  const Tensor& x = op.Input(0);
  KILN_RETURN_IF_ERROR(CheckRank("input", MinRank(kAxes), x.type()));
  std::vector<AxisPass> passes;
  for (int axis = x.rank() - kAxes; axis < x.rank(); ++axis) {
    passes.push_back({axis, x.dims()[axis], x.dims()[axis], x.dims()[axis], kInverse});
  }
  return RunPasses(op, passes);
}

// The spectrum of real numbers is symmetric, so half of its last axis is left out.
absl::Status RunHalved(HostContext& op, int axes, bool inverse) {
  const Tensor& x = op.Input(0);
  KILN_RETURN_IF_ERROR(CheckRank("input", MinRank(axes), x.type()));
  if (op.Type("Treal") != PartDType(op.Type("Tcomplex"))) {
    return Invalid("expected Treal and Tcomplex of one precision, got %s and %s",
                   Name(op.Type("Treal")), Name(op.Type("Tcomplex")));
  }
  if (op.Input(1).size() != axes) {
    return Invalid("expected an fft_length of shape [%d], got %s", axes, Print(op.Input(1).dims()));
  }
  std::vector<AxisPass> passes;
  for (int axis = x.rank() - axes; const int64_t length : op.Input(1).ToInts()) {
    if (length < 0) return Invalid("expected a non-negative fft_length, got %d", length);
    AxisPass pass{axis, length, length, length, inverse};
    if (axis == x.rank() - 1 && length > 0) (inverse ? pass.read : pass.written) = length / 2 + 1;
    if (x.dims()[axis] != 0 && x.dims()[axis] < pass.read) {
      return Invalid("expected at least %d elements along axis %d, got %s", pass.read, axis,
                     Print(x.type()));
    }
    passes.push_back(pass);
    ++axis;
  }
  // The real numbers must be at the outer end.
  if (!inverse) std::ranges::reverse(passes);
  return RunPasses(op, passes);
}

template <int kAxes, bool kInverse>
absl::Status RunReal(HostContext& op) {
  return RunHalved(op, kAxes, kInverse);
}

constexpr char kArgs[] = "input: Tcomplex -> output: Tcomplex";
constexpr char kAttrs[] = "Tcomplex: {complex} = complex64";
constexpr char kFromReal[] = "input: Treal, fft_length: int32 rank 1 -> output: Tcomplex";
constexpr char kToReal[] = "input: Tcomplex, fft_length: int32 rank 1 -> output: Treal";
constexpr char kRealAttrs[] =
    "Treal: {float32, float64} = float32; Tcomplex: {complex} = complex64";

constexpr OpDef kOps[] = {
    {"FFT", kArgs, kAttrs, RunComplex<1, false>},
    {"FFT2D", kArgs, kAttrs, RunComplex<2, false>},
    {"FFT3D", kArgs, kAttrs, RunComplex<3, false>},
    {"IFFT", kArgs, kAttrs, RunComplex<1, true>},
    {"IFFT2D", kArgs, kAttrs, RunComplex<2, true>},
    {"IFFT3D", kArgs, kAttrs, RunComplex<3, true>},
    {"RFFT", kFromReal, kRealAttrs, RunReal<1, false>},
    {"RFFT2D", kFromReal, kRealAttrs, RunReal<2, false>},
    {"RFFT3D", kFromReal, kRealAttrs, RunReal<3, false>},
    {"IRFFT", kToReal, kRealAttrs, RunReal<1, true>},
    {"IRFFT2D", kToReal, kRealAttrs, RunReal<2, true>},
    {"IRFFT3D", kToReal, kRealAttrs, RunReal<3, true>},
};

}  // namespace

OpTable FourierOps() { return kOps; }

}  // namespace kiln

// The features that speech models listen to.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <vector>

#include "base/complex.h"
#include "compiler/numerics/fourier.h"
#include "compiler/ops/host_context.h"

namespace kiln {
namespace {

using std::numbers::pi;

constexpr int64_t kMaxMelBands = 1024;
constexpr double kQuietestBand = 1e-12;  // Keeps the logarithm finite.

const float* Floats(const Tensor& tensor) { return reinterpret_cast<const float*>(tensor.data()); }
float* MutableFloats(Tensor& tensor) { return reinterpret_cast<float*>(tensor.mutable_data()); }

std::vector<double> HannWindow(int64_t size) {
  std::vector<double> window(size);
  for (int i = 0; i < size; ++i) {
    window[i] = 0.5 - 0.5 * std::cos(2 * pi * i / static_cast<double>(size));
  }
  return window;
}

absl::Status RunAudioSpectrogram(HostContext& op) {
  const int64_t size = op.Int("window_size");
  const int64_t stride = op.Int("stride");
  if (size < 2 || size > kMaxFourierLength || stride < 1) {
    return Invalid("expected a window_size of 2 to %d and a positive stride, got %d and %d",
                   kMaxFourierLength, size, stride);
  }
  const int64_t samples = op.Input(0).dims()[0];
  const int64_t channels = op.Input(0).dims()[1];
  const int64_t frames = samples < size ? 0 : 1 + (samples - size) / stride;
  const auto length = static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
  const int64_t bins = length / 2 + 1;
  KILN_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate({DType::kF32, {channels, frames, bins}}));

  const bool squared = op.Bool("magnitude_squared");
  const std::vector<double> window = HannWindow(size);
  const std::shared_ptr<FourierPlan> plan = FourierPlan::For(length);
  std::vector<Complex> line(length);
  std::vector<Complex> spectrum(length);
  float* out = MutableFloats(result);
  for (int64_t row = 0; row < channels * frames; ++row) {
    KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    const float* in = Floats(op.Input(0)) + row % frames * stride * channels + row / frames;
    for (int64_t i = 0; i < size; ++i) line[i] = in[i * channels] * window[i];
    plan->Transform(line.data(), spectrum.data());
    for (const Complex z : absl::MakeSpan(spectrum).first(bins)) {
      const double power = z.real() * z.real() + z.imag() * z.imag();
      *out++ = static_cast<float>(squared ? power : std::sqrt(power));
    }
  }
  return op.Output(0, std::move(result));
}

// The bands are triangles, each reaching from the peak before it to the peak after it. So a bin is
// shared between the two peaks around it. The first peak and the last belong to no band.
struct MelShare {
  int64_t bin;
  int64_t peak;   // The one below.
  double weight;  // Its share.
};

double Mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

std::vector<MelShare> MelShares(double low, double high, double hertz_per_bin, int64_t bands) {
  const double spacing = (Mel(high) - Mel(low)) / static_cast<double>(bands + 1);
  std::vector<MelShare> shares;
  const auto last = static_cast<int64_t>(high / hertz_per_bin);
  for (auto bin = static_cast<int64_t>(1.5 + low / hertz_per_bin); bin <= last; ++bin) {
    const double place = (Mel(static_cast<double>(bin) * hertz_per_bin) - Mel(low)) / spacing;
    const double peak = std::clamp(std::floor(place), 0.0, static_cast<double>(bands));
    shares.push_back({bin, static_cast<int64_t>(peak), peak + 1 - place});
  }
  return shares;
}

// The leading rows of the matrix of the type II discrete cosine transform.
std::vector<double> CosineRows(int64_t rows, int64_t size) {
  const auto n = static_cast<double>(size);
  std::vector<double> cosines;
  for (int k = 0; k < rows; ++k) {
    for (int j = 0; j < size; ++j) {
      cosines.push_back(std::sqrt(2 / n) * std::cos(pi / n * k * (j + 0.5)));
    }
  }
  return cosines;
}

absl::Status RunMfcc(HostContext& op) {
  const Dims& dims = op.Input(0).dims();
  const int64_t bins = dims[2];
  const double rate = op.Input(1).DoubleAt(0);
  const double low = op.Float("lower_frequency_limit");
  const double high = op.Float("upper_frequency_limit");
  const int64_t bands = op.Int("filterbank_channel_count");
  const int64_t count = op.Int("dct_coefficient_count");
  if (bins < 2 || bins > kMaxFourierLength || rate <= 0) {
    return Invalid("expected 2 to %d frequencies and a positive sample_rate, got %d and %g",
                   kMaxFourierLength, bins, rate);
  }
  if (count < 1 || count > bands || bands > kMaxMelBands) {
    return Invalid("expected 1 <= coefficients <= filterbank channels <= %d, got %d and %d",
                   kMaxMelBands, count, bands);
  }
  const double hertz_per_bin = rate / 2 / static_cast<double>(bins - 1);
  const bool in_range = low >= 0 && low < high && high / hertz_per_bin < static_cast<double>(bins);
  if (!in_range) {
    return Invalid("expected frequency limits in order between 0 and %g Hz, got %g and %g",
                   rate / 2, low, high);
  }
  KILN_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate({DType::kF32, {dims[0], dims[1], count}}));

  const std::vector<MelShare> shares = MelShares(low, high, hertz_per_bin, bands);
  const std::vector<double> cosines = CosineRows(count, bands);
  std::vector<double> peaks;
  float* out = MutableFloats(result);
  for (int64_t row = 0; row < dims[0] * dims[1]; ++row) {
    KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    peaks.assign(bands + 2, 0);
    for (const MelShare& share : shares) {
      const double magnitude = std::sqrt(double{Floats(op.Input(0))[row * bins + share.bin]});
      peaks[share.peak] += magnitude * share.weight;
      peaks[share.peak + 1] += magnitude * (1 - share.weight);
    }
    for (double& peak : peaks) peak = std::log(std::max(peak, kQuietestBand));
    for (int64_t k = 0; k < count; ++k) {
      double sum = 0;
      for (int64_t j = 0; j < bands; ++j) sum += cosines[k * bands + j] * peaks[j + 1];
      *out++ = static_cast<float>(sum);
    }
  }
  return op.Output(0, std::move(result));
}

constexpr OpDef kOps[] = {
    {"AudioSpectrogram", "input: float32 rank 2 -> spectrogram: float32",
     "window_size: int; stride: int; magnitude_squared: bool = false", RunAudioSpectrogram},
    {"Mfcc", "spectrogram: float32 rank 3, sample_rate: int32 rank 0 -> output: float32",
     "upper_frequency_limit: float = 4000; lower_frequency_limit: float = 20; "
     "filterbank_channel_count: int = 40; dct_coefficient_count: int = 13",
     RunMfcc},
};

}  // namespace

OpTable AudioOps() { return kOps; }

}  // namespace kiln

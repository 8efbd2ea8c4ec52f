#include "compiler/ops/resample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/footprint.h"
#include "base/limits.h"
#include "base/memory.h"

namespace kiln {
namespace {

// One axis of one tensor, on its way to a new extent.
class Resampler {
 public:
  Resampler(Value x, int64_t axis, int64_t extent, Alignment alignment)
      : x_(x), axis_(axis), extent_(extent), centred_(alignment == Alignment::kHalfPixels) {
    const int64_t ends = alignment == Alignment::kCorners && extent > 1 ? 1 : 0;
    scale_ = static_cast<float>(x.dim(axis) - ends) / static_cast<float>(extent - ends);
  }

  float scale() const { return scale_; }

  // Where new pixel `i` lies, if old pixel j spans j to j + 1.
  float Location(int64_t i) const {
    return (static_cast<float>(i) + (centred_ ? 0.5F : 0.0F)) * scale_;
  }
  // The same, if old pixel j is the point j.
  float Position(int64_t i) const { return Location(i) - (centred_ ? 0.5F : 0.0F); }

  int64_t Nearest(float pixel) const {
    return std::clamp<int64_t>(static_cast<int64_t>(pixel), 0, x_.dim(axis_) - 1);
  }

  // The tables have `taps` entries per new pixel, which become an axis after the resized one.
  // With no `taps` there is one entry and no such axis.
  Value Pixels(const std::vector<int64_t>& table, DimSpan taps = {}) const {
    const Tensor indices = Tensor::FromInts({DType::kI32, Join({extent_}, taps)}, table);
    return GatherAxis(x_, axis_, x_.builder().Constant(indices));
  }
  Value FloatPixels(const std::vector<int64_t>& table, DimSpan taps = {}) const {
    return Convert(Pixels(table, taps), DType::kF32);
  }
  Value Weights(const std::vector<double>& table, DimSpan taps = {}) const {
    const Dims dims = Join(Join({extent_}, taps), Dims(x_.rank() - 1 - axis_, 1));
    return x_.builder().Constant(Tensor::FromDoubles({DType::kF32, dims}, table));
  }

 private:
  Value x_;
  int64_t axis_;
  int64_t extent_;
  bool centred_;
  float scale_;
};

// Keys's cubic kernel with parameter `a`, at the four pixels around a position. TensorFlow
// tabulates it in 1024 steps.
std::array<float, 4> CubicWeights(float fraction, double a) {
  const auto near = [a](double x) {
    return static_cast<float>(((a + 2) * x - (a + 3)) * x * x + 1);
  };
  const auto far = [a](double x) { return static_cast<float>(((x - 5) * x + 8) * x * a - 4 * a); };
  const double t = std::nearbyint(fraction * 1024) / 1024;
  return {far(1 + t), near(t), near(1 - t), far(2 - t)};
}

// Tables are made pixel by pixel, long before the result's size is checked. Fails the builder.
bool HasRoomForTables(Value x, int64_t axis, int64_t extent) {
  constexpr int64_t kBytesPerPixel = 64;
  if (!x.builder().ok()) return false;
  const int64_t pixels = std::max(extent, x.dim(axis));
  const absl::Status room = pixels > MaxAllocationBytes()
                                ? OverLimit(Limit::kTensorBytes, "the length of a resized axis")
                                : CheckFootprint(kBytesPerPixel * pixels);
  if (!room.ok()) x.builder().Fail(room);
  return room.ok();
}

// Each slice of `x` along `axis`, `times` times over.
Value Repeat(Value x, int64_t axis, int64_t times) {
  Dims spread = x.dims();
  spread.insert(spread.begin() + axis + 1, times);
  Dims merged = x.dims();
  merged[axis] *= times;
  return Reshape(BroadcastTo(ExpandDims(x, axis + 1), spread), merged);
}

}  // namespace

Value ResampleNearest(Value x, int64_t axis, int64_t extent, Alignment alignment) {
  if (!HasRoomForTables(x, axis, extent)) return x;
  const Resampler resampler(x, axis, extent, alignment);
  const int64_t times = extent / x.dim(axis);
  bool repeats = extent % x.dim(axis) == 0;
  std::vector<int64_t> pixels;
  for (int64_t i = 0; i < extent; ++i) {
    const float at = resampler.Location(i);
    pixels.push_back(resampler.Nearest(alignment == Alignment::kCorners ? std::round(at) : at));
    repeats = repeats && pixels[i] == i / times;
  }
  if (!repeats) return resampler.Pixels(pixels);
  return times == 1 ? x : Repeat(x, axis, times);  // The usual upsampling is only a view.
}

Value ResampleLinear(Value x, int64_t axis, int64_t extent, Alignment alignment) {
  if (!HasRoomForTables(x, axis, extent)) return x;
  const Resampler resampler(x, axis, extent, alignment);
  std::vector<int64_t> below;
  std::vector<int64_t> above;
  std::vector<double> fractions;
  for (int64_t i = 0; i < extent; ++i) {
    const float at = resampler.Position(i);
    below.push_back(resampler.Nearest(std::floor(at)));
    above.push_back(resampler.Nearest(std::ceil(at)));
    fractions.push_back(at - std::floor(at));
  }
  return Lerp(resampler.FloatPixels(below), resampler.FloatPixels(above),
              resampler.Weights(fractions));
}

// With half-pixel centres, pixels beyond the edge have no weight. Otherwise the edge repeats.
Value ResampleCubic(Value x, int64_t axis, int64_t extent, Alignment alignment) {
  if (!HasRoomForTables(x, axis, extent)) return x;
  const Resampler resampler(x, axis, extent, alignment);
  const bool centred = alignment == Alignment::kHalfPixels;
  std::vector<int64_t> pixels;
  std::vector<double> weights;
  for (int64_t i = 0; i < extent; ++i) {
    const float at = resampler.Position(i);
    std::array<float, 4> cubic = CubicWeights(at - std::floor(at), centred ? -0.5 : -0.75);
    float pixel = std::floor(at) - 1;
    for (float& weight : cubic) {
      pixels.push_back(resampler.Nearest(pixel));
      if (centred && static_cast<float>(pixels.back()) != pixel) weight = 0;
      ++pixel;
    }
    const float gain = centred ? 1 / std::accumulate(cubic.begin(), cubic.end(), 0.0F) : 1;
    for (const float weight : cubic) weights.push_back(weight * gain);
  }
  return ReduceSum(resampler.FloatPixels(pixels, {4}) * resampler.Weights(weights, {4}),
                   {axis + 1});
}

Value ResampleArea(Value x, int64_t axis, int64_t extent, Alignment alignment) {
  if (!HasRoomForTables(x, axis, extent)) return x;
  if (x.dim(axis) == 1) return Convert(Repeat(x, axis, extent), DType::kF32);  // Scale may be 0.
  const Resampler resampler(x, axis, extent, alignment);
  int64_t taps = 1;
  for (int64_t i = 0; i < extent; ++i) {
    const float touched = std::ceil(resampler.Location(i + 1)) - std::floor(resampler.Location(i));
    taps = std::max(taps, static_cast<int64_t>(touched));
  }
  std::vector<int64_t> pixels;
  std::vector<double> overlaps;
  for (int64_t i = 0; i < extent; ++i) {
    const float begin = resampler.Location(i);
    const float end = resampler.Location(i + 1);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const float pixel = std::floor(begin) + static_cast<float>(tap);
      const bool within = pixel < begin && end < pixel + 1;
      pixels.push_back(resampler.Nearest(pixel));
      overlaps.push_back(within ? resampler.scale()
                                : std::min(end, pixel + 1) - std::max(begin, pixel));
    }
  }
  // A pixel that is not covered adds nothing, even if it is infinite.
  const Value overlap = resampler.Weights(overlaps, {taps});
  const Value parts = Select(overlap > 0, resampler.FloatPixels(pixels, {taps}) * overlap, 0);
  return ReduceSum(parts, {axis + 1}) / double{resampler.scale()};
}

}  // namespace kiln

// Ops that look at, or mark, rectangles of images.
#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <vector>

#include "base/element.h"
#include "compiler/ops/host_context.h"

namespace kiln {
namespace {

// Truncates. What is far outside any image, or NaN, stays outside.
int64_t PixelOf(float position) {
  constexpr float kFar = 0x1p60;
  return static_cast<int64_t>(std::isnan(position) ? kFar : std::clamp(position, -kFar, kFar));
}

// The first row or column of a glimpse of `size` pixels out of `extent`.
int64_t GlimpseStart(const HostContext& op, double given, int64_t extent, int64_t size) {
  const bool v1 = op.node().op == "ExtractGlimpse";
  const bool normalized = op.Bool("normalized");
  const bool centered = op.Bool("centered");
  auto offset = static_cast<float>(given);
  if (normalized) offset *= static_cast<float>(extent);
  if (centered) offset = (v1 || normalized ? offset / 2 : offset) + static_cast<float>(extent) / 2;
  if (v1 || (normalized && centered)) offset -= static_cast<float>(size) / 2;
  return PixelOf(offset);
}

// Noise that resembles `image`: uniform over its range, or normal like each of its channels.
void FillWithNoise(absl::Span<const float> image, int64_t depth, bool uniform,
                   absl::Span<float> glimpse) {
  thread_local std::mt19937 random(std::random_device{}());
  const int64_t stride = uniform ? 1 : depth;
  const auto count = static_cast<double>(std::ssize(image)) / static_cast<double>(stride);
  for (int64_t first = 0; first < stride; ++first) {
    double low = image[first];
    double high = low;
    double mean = 0;
    double mean_square = 0;
    for (size_t i = first; i < image.size(); i += stride) {
      low = std::min<double>(low, image[i]);
      high = std::max<double>(high, image[i]);
      mean += image[i] / count;
      mean_square += image[i] / count * image[i];
    }
    const double deviation = std::sqrt(std::max(mean_square - mean * mean, 0.0));
    for (size_t i = first; i < glimpse.size(); i += stride) {
      const double value = uniform ? low + (high - low) * std::uniform_real_distribution()(random)
                                   : mean + deviation * std::normal_distribution()(random);
      glimpse[i] = static_cast<float>(std::min(std::max(value, low), high));
    }
  }
}

absl::Status RunExtractGlimpse(HostContext& op) {
  const Dims& dims = op.Input(0).dims();
  const Tensor& offsets = op.Input(2);
  if (op.Input(1).size() != 2 || offsets.dims() != Dims{dims[0], 2}) {
    return Invalid("expected a size of shape [2] and offsets of [%d,2], got %s and %s", dims[0],
                   Print(op.Input(1).dims()), Print(offsets.dims()));
  }
  const std::string& noise = op.String("noise");
  if (op.Bool("uniform_noise") && noise != "uniform" && !noise.empty()) {
    return Invalid("uniform_noise contradicts a noise of \"%s\"", noise);
  }
  const int64_t height = op.Input(1).IntAt(0);
  const int64_t width = op.Input(1).IntAt(1);
  const int64_t depth = dims[3];
  KILN_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate({DType::kF32, {dims[0], height, width, depth}}));
  std::fill_n(result.mutable_data(), result.bytes(), std::byte{0});
  if (result.size() == 0 || op.Input(0).size() == 0) return op.Output(0, std::move(result));

  const int64_t image_size = dims[1] * dims[2] * depth;
  const int64_t glimpse_size = height * width * depth;
  for (int64_t i = 0; i < dims[0]; ++i) {
    KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    const float* image = reinterpret_cast<const float*>(op.Input(0).data()) + i * image_size;
    float* glimpse = reinterpret_cast<float*>(result.mutable_data()) + i * glimpse_size;
    const int64_t top = GlimpseStart(op, offsets.DoubleAt(2 * i), dims[1], height);
    const int64_t left = GlimpseStart(op, offsets.DoubleAt(2 * i + 1), dims[2], width);
    const bool inside = top >= 0 && left >= 0 && top + height <= dims[1] && left + width <= dims[2];
    if (!inside && noise != "zero") {
      FillWithNoise(absl::MakeSpan(image, image_size), depth,
                    noise == "uniform" || op.Bool("uniform_noise"),
                    absl::MakeSpan(glimpse, glimpse_size));
    }
    const int64_t first = std::max<int64_t>(left, 0);
    const int64_t columns = std::min(left + width, dims[2]) - first;
    const int64_t end = columns > 0 ? std::min(top + height, dims[1]) : 0;
    for (int64_t row = std::max<int64_t>(top, 0); row < end; ++row) {
      std::copy_n(image + (row * dims[2] + first) * depth, columns * depth,
                  glimpse + ((row - top) * width + first - left) * depth);
    }
  }
  return op.Output(0, std::move(result));
}

// A matrix with a row for each colour.
absl::StatusOr<Tensor> Palette(const HostContext& op, int64_t depth) {
  if (op.num_inputs() > 2 && op.Input(2).dims()[1] < depth) {
    return Invalid("expected colors of %d channels or more, got %s", depth,
                   Print(op.Input(2).type()));
  }
  if (op.num_inputs() > 2 && op.Input(2).size() > 0) return op.Input(2);
  if (depth == 1) return Tensor::FromDoubles({DType::kF32, {1, 1}}, {1});
  constexpr double kRgba[][4] = {{1, 1, 0, 1},     {0, 0, 1, 1},     {1, 0, 0, 1},   {0, 1, 0, 1},
                                 {0.5, 0, 0.5, 1}, {0.5, 0.5, 0, 1}, {0.5, 0, 0, 1}, {0, 0, 0.5, 1},
                                 {0, 1, 1, 1},     {1, 0, 1, 1}};
  std::vector<double> values;
  for (const auto& color : kRgba) values.insert(values.end(), std::begin(color), std::end(color));
  return Tensor::FromDoubles({DType::kF32, {std::ssize(kRgba), 4}}, values);
}

// Paints what the image has of the rectangle between two corners, which are both part of it.
void Paint(Tensor& image, int64_t top, int64_t left, int64_t bottom, int64_t right,
           const Tensor& color) {
  const Dims& dims = image.dims();
  for (int64_t y = std::max<int64_t>(top, 0); y <= std::min(bottom, dims[0] - 1); ++y) {
    for (int64_t x = std::max<int64_t>(left, 0); x <= std::min(right, dims[1] - 1); ++x) {
      for (int64_t c = 0; c < dims[2]; ++c) {
        StoreDouble(image.dtype(), image.mutable_data(), (y * dims[1] + x) * dims[2] + c,
                    color.DoubleAt(c));
      }
    }
  }
}

absl::Status RunDrawBoundingBoxes(HostContext& op) {
  const Dims& dims = op.Input(0).dims();
  const Tensor& boxes = op.Input(1);
  if (dims[3] != 1 && dims[3] != 3 && dims[3] != 4) {
    return Invalid("expected 1, 3 or 4 channels, got %s", Print(op.Input(0).type()));
  }
  if (boxes.dims()[0] != dims[0] || boxes.dims()[2] != 4) {
    return Invalid("expected boxes of shape [%d,?,4], got %s", dims[0], Print(boxes.dims()));
  }
  KILN_ASSIGN_OR_RETURN(const Tensor palette, Palette(op, dims[3]));
  KILN_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(op.Input(0).type()));
  std::copy_n(op.Input(0).data(), result.bytes(), result.mutable_data());
  const int64_t per_image = boxes.dims()[1];
  for (int64_t i = 0; result.size() > 0 && i < dims[0] * per_image; ++i) {
    KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    const auto edge = [&](int k) {
      return PixelOf(static_cast<float>(boxes.DoubleAt(4 * i + k)) *
                     static_cast<float>(dims[1 + k % 2] - 1));
    };
    const auto [top, left, bottom, right] = std::array{edge(0), edge(1), edge(2), edge(3)};
    if (top > bottom || left > right) continue;
    const Dims shape = {dims[1], dims[2], dims[3]};
    Tensor image = result.Part(i / per_image * NumElements(shape), shape);
    const Tensor color =
        palette.Part(i % per_image % palette.dims()[0] * palette.dims()[1], {dims[3]});
    for (const int64_t y : {top, bottom}) Paint(image, y, left, y, right, color);
    for (const int64_t x : {left, right}) Paint(image, top, x, bottom, x, color);
  }
  return op.Output(0, std::move(result));
}

constexpr char kGlimpseArgs[] =
    "input: float32 rank 4, size: int32 rank 1, offsets: float32 -> glimpse: float32";
constexpr char kGlimpseAttrs[] =
    "centered: bool = true; normalized: bool = true; uniform_noise: bool = true; "
    "noise: ''|'uniform'|'gaussian'|'zero' = 'uniform'";
constexpr char kDrawAttrs[] = "T: {float16, float32} = float32";

constexpr OpDef kOps[] = {
    {"ExtractGlimpse", kGlimpseArgs, kGlimpseAttrs, RunExtractGlimpse},
    {"ExtractGlimpseV2", kGlimpseArgs, kGlimpseAttrs, RunExtractGlimpse},
    {"DrawBoundingBoxes", "images: T rank 4, boxes: float32 rank 3 -> output: T", kDrawAttrs,
     RunDrawBoundingBoxes},
    {"DrawBoundingBoxesV2",
     "images: T rank 4, boxes: float32 rank 3, colors: float32 rank 2 -> output: T", kDrawAttrs,
     RunDrawBoundingBoxes},
};

}  // namespace

OpTable GlimpseOps() { return kOps; }

}  // namespace kiln

#include "cli/image_feed.h"

#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/element.h"
#include "base/status.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ops/host_runtime.h"
#include "compiler/ops/resample.h"
#include "formats/image.h"

namespace kiln {
namespace {

using Sides = std::pair<absl::string_view, absl::string_view>;

struct ImageOptions {
  std::optional<Dims> size;
  std::optional<std::pair<double, double>> range;
  std::optional<int> channels;
};

bool ParseOption(absl::string_view key, absl::string_view value, ImageOptions& options) {
  if (key == "size") {
    const Sides sides = absl::StrSplit(value, absl::MaxSplits('x', 1));
    const auto parse = [](absl::string_view text, int64_t& extent) {
      return absl::SimpleAtoi(text, &extent) && extent >= 1 && extent <= kMaxResampledExtent;
    };
    Dims& size = options.size.emplace(2);
    return parse(sides.first, size[0]) && parse(sides.second, size[1]);
  }
  if (key == "range") {
    const Sides sides = absl::StrSplit(value, absl::MaxSplits(':', 1));
    auto& [low, high] = options.range.emplace();
    return absl::SimpleAtod(sides.first, &low) && absl::SimpleAtod(sides.second, &high) &&
           std::isfinite(high - low);
  }
  return key == "channels" && absl::SimpleAtoi(value, &options.channels.emplace());
}

// As tf.image.resize does by default.
absl::StatusOr<Tensor> Resize(const Tensor& image, DimSpan size) {
  KILN_ASSIGN_OR_RETURN(
      const Graph graph, BuildFormula({image}, [&](Builder&, absl::Span<const Value> args) {
        const Value rows = ResampleLinear(args[0], 0, size[0], Alignment::kHalfPixels);
        return std::vector{ResampleLinear(rows, 1, size[1], Alignment::kHalfPixels)};
      }));
  KILN_ASSIGN_OR_RETURN(const Tensors results, Interpret(graph, {image}));
  return results[0];
}

// Takes 0 to `low` and 255 to `high`.
absl::StatusOr<Tensor> Rescale(const Tensor& image, double low, double high, DType dtype) {
  const Tensor ends = Tensor::FromDoubles({dtype, {2}}, {low, high});
  if (IsFloat(dtype) ? !std::isfinite(ends.DoubleAt(1) - ends.DoubleAt(0))
                     : ends.DoubleAt(0) != low || ends.DoubleAt(1) != high) {
    return Invalid("the range %g:%g does not fit %s", low, high, Name(dtype));
  }
  KILN_ASSIGN_OR_RETURN(Tensor scaled, Tensor::Allocate({dtype, image.dims()}));
  for (int64_t i = 0, size = image.size(); i < size; ++i) {
    const double value = low + image.DoubleAt(i) * (high - low) / 255;
    StoreDouble(dtype, scaled.mutable_data(), i, IsFloat(dtype) ? value : std::nearbyint(value));
  }
  return scaled;
}

}  // namespace

absl::StatusOr<Tensor> MakeImageFeed(absl::string_view bytes,
                                     const std::map<std::string, std::string>& options, DType dtype,
                                     const PartialShape& shape) {
  ImageOptions given;
  for (const auto& [key, value] : options) {
    if (ParseOption(key, value, given)) continue;
    return Invalid("expected size=HxW, range=LOW:HIGH or channels=N, got %s=%s", key, value);
  }
  if (dtype == DType::kInvalid) dtype = given.range ? DType::kF32 : DType::kU8;
  const Dims declared = shape.dims.value_or(Dims(4, -1));
  if (!IsNumeric(dtype) || declared.size() < 3 || declared.size() > 4 || declared.back() > 4) {
    return Invalid(
        "an image needs a numeric input of [batch,] height, width and channels, got %s%s",
        Name(dtype), Print(shape));
  }
  if (IsFloat(dtype) && !given.range) {
    return Invalid(
        "say what the model takes for black and white: add ,range=0:1 or ,range=-1:1 or "
        ",range=0:255 to the file's name");
  }
  const int channels = given.channels.value_or(declared.back() > 0 ? declared.back() : 3);
  KILN_ASSIGN_OR_RETURN(Tensor image, DecodeImage(bytes, channels));
  const DimSpan size = DimSpan(declared).last(3).first(2);
  if (given.size) {
    KILN_ASSIGN_OR_RETURN(image, Resize(image, *given.size));
  } else if (!PartialShape{Dims(size.begin(), size.end())}.Admits({image.dims().data(), 2})) {
    return Invalid("the image is %dx%d, and the input is %s: add ,size=HxW to resize it",
                   image.dims()[0], image.dims()[1], Print(shape));
  }
  const auto [low, high] = given.range.value_or(std::pair(0.0, 255.0));
  KILN_ASSIGN_OR_RETURN(image, Rescale(image, low, high, dtype));
  return declared.size() == 4 ? image.Reshaped(Join({1}, image.dims())) : image;
}

}  // namespace kiln

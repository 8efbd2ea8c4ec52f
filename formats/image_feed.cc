#include "formats/image_feed.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/element.h"
#include "base/status.h"
#include "formats/image.h"

namespace kiln {
namespace {

using Sides = std::pair<absl::string_view, absl::string_view>;

// Positions in float32 have lost nearly all their fraction by then.
constexpr int64_t kMaxSide = int64_t{1} << 22;

bool Admits(int64_t declared, int64_t extent) { return declared < 0 || declared == extent; }

std::string PrintDeclared(DimSpan dims) { return absl::StrReplaceAll(Print(dims), {{"-1", "?"}}); }

// A new pixel, and the offsets of the two old ones that it lies between.
struct Tap {
  int64_t before;
  int64_t after;
  float fraction;
};

// In float32 and in TensorFlow's order of operations, since the last bit can decide a pixel.
std::vector<Tap> Taps(int64_t from, int64_t to, int64_t stride) {
  const float scale = static_cast<float>(from) / static_cast<float>(to);
  const auto offset = [&](float pixel) {
    return std::clamp<int64_t>(static_cast<int64_t>(pixel), 0, from - 1) * stride;
  };
  std::vector<Tap> taps;
  for (int64_t i = 0; i < to; ++i) {
    const float at = (static_cast<float>(i) + 0.5F) * scale - 0.5F;
    taps.push_back({offset(std::floor(at)), offset(std::ceil(at)), at - std::floor(at)});
  }
  return taps;
}

float Blend(float from, float to, float fraction) { return from + (to - from) * fraction; }

// From uint8 to float32, as tf.image.resize does by default.
absl::StatusOr<Tensor> Resize(const Tensor& image, DimSpan size) {
  const int64_t channels = image.dims()[2];
  KILN_ASSIGN_OR_RETURN(Tensor resized, Tensor::Allocate({DType::kF32, Join(size, {channels})}));
  const auto* const pixels = reinterpret_cast<const uint8_t*>(image.data());
  auto* out = reinterpret_cast<float*>(resized.mutable_data());
  const std::vector<Tap> columns = Taps(image.dims()[1], size[1], channels);
  for (const Tap& y : Taps(image.dims()[0], size[0], image.dims()[1] * channels)) {
    for (const Tap& x : columns) {
      const auto along = [&](const uint8_t* row) {
        return Blend(row[x.before], row[x.after], x.fraction);
      };
      for (int64_t c = 0; c < channels; ++c) {
        *out++ = Blend(along(pixels + y.before + c), along(pixels + y.after + c), y.fraction);
      }
    }
  }
  return resized;
}

}  // namespace

absl::StatusOr<ImageFeed> ImageFeed::Create(const std::map<std::string, std::string>& options,
                                            DType dtype, const std::optional<Dims>& dims,
                                            absl::string_view place) {
  ImageFeed feed;
  for (const auto& [key, value] : options) {
    if (feed.SetOption(key, value)) continue;
    return Invalid("expected size=HxW, range=LOW:HIGH or channels=N, got %s=%s", key, value);
  }
  if (dtype == DType::kInvalid) dtype = feed.range_ ? DType::kF32 : DType::kU8;
  const Dims declared = dims.value_or(Dims(4, -1));
  if (!IsNumeric(dtype) || declared.size() < 3 || declared.size() > 4 || declared.back() > 4) {
    return Invalid(
        "an image needs a numeric input of [batch,] height, width and channels, got %s%s",
        Name(dtype), PrintDeclared(declared));
  }
  if (IsFloat(dtype) && !feed.range_) {
    return Invalid(
        "say what the model takes for black and white: add range=0:1, range=-1:1 or range=0:255 "
        "to %s",
        place);
  }
  feed.dtype_ = dtype;
  feed.sides_.assign(declared.end() - 3, declared.end() - 1);
  feed.place_ = std::string(place);
  if (!feed.channels_) feed.channels_ = declared.back() > 0 ? declared.back() : 3;
  if (!feed.range_) feed.range_ = {0, 255};
  KILN_RETURN_IF_ERROR(feed.CheckRange());
  return feed;
}

absl::StatusOr<Tensor> ImageFeed::Decode(absl::string_view bytes) const {
  KILN_ASSIGN_OR_RETURN(Tensor image, DecodeImage(bytes, *channels_));
  if (size_) {
    KILN_ASSIGN_OR_RETURN(image, Resize(image, *size_));
  } else if (!Admits(sides_[0], image.dims()[0]) || !Admits(sides_[1], image.dims()[1])) {
    return Invalid("the image is %dx%d, and the input takes %s: to resize it, add size=HxW to %s",
                   image.dims()[0], image.dims()[1], PrintDeclared(sides_), place_);
  }
  return Rescale(image);
}

bool ImageFeed::SetOption(absl::string_view key, absl::string_view value) {
  if (key == "size") {
    const Sides sides = absl::StrSplit(value, absl::MaxSplits('x', 1));
    const auto parse = [](absl::string_view text, int64_t& extent) {
      return absl::SimpleAtoi(text, &extent) && extent >= 1 && extent <= kMaxSide;
    };
    Dims& size = size_.emplace(2);
    return parse(sides.first, size[0]) && parse(sides.second, size[1]);
  }
  if (key == "range") {
    const Sides sides = absl::StrSplit(value, absl::MaxSplits(':', 1));
    auto& [low, high] = range_.emplace();
    return absl::SimpleAtod(sides.first, &low) && absl::SimpleAtod(sides.second, &high) &&
           std::isfinite(high - low);
  }
  return key == "channels" && absl::SimpleAtoi(value, &channels_.emplace());
}

absl::Status ImageFeed::CheckRange() const {
  const auto [low, high] = *range_;
  const Tensor ends = Tensor::FromDoubles({dtype_, {2}}, {low, high});
  const bool fits = IsFloat(dtype_) ? std::isfinite(ends.DoubleAt(1) - ends.DoubleAt(0))
                                    : ends.DoubleAt(0) == low && ends.DoubleAt(1) == high;
  return fits ? absl::OkStatus()
              : Invalid("the range %g:%g does not fit %s", low, high, Name(dtype_));
}

// Takes 0 to the low end of the range, and 255 to the high end.
absl::StatusOr<Tensor> ImageFeed::Rescale(const Tensor& image) const {
  const double low = range_->first;
  const double span = range_->second - low;
  if (image.dtype() == dtype_ && low == 0 && span == 255) return image;
  KILN_ASSIGN_OR_RETURN(Tensor scaled, Tensor::Allocate({dtype_, image.dims()}));
  const auto scale = [&, size = image.size(), out = scaled.mutable_data()](const auto* pixels) {
    for (int64_t i = 0; i < size; ++i) {
      const double value = low + pixels[i] * span / 255;
      if (dtype_ == DType::kF32) {  // The usual case is worth inlining.
        reinterpret_cast<float*>(out)[i] = static_cast<float>(value);
      } else {
        StoreDouble(dtype_, out, i, IsFloat(dtype_) ? value : std::nearbyint(value));
      }
    }
  };
  if (image.dtype() == DType::kF32) {
    scale(reinterpret_cast<const float*>(image.data()));
  } else {
    scale(reinterpret_cast<const uint8_t*>(image.data()));
  }
  return scaled;
}

}  // namespace kiln

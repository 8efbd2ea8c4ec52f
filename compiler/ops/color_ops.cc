// Colour spaces and adjustments. Hue runs from 0 to 1.
#include <array>

#include "compiler/ops/pointwise.h"

namespace kiln {
namespace {

using Channels = std::array<Value, 3>;

Channels ChannelsInput(OpContext& op, RankRange rank) {
  const Value image = op.Input(0, rank);
  if (image.dim(-1) != 3) op.Invalid("expected 3 channels, got %s", Print(image.type()));
  return {SliceAxis(image, -1, 0, 1), SliceAxis(image, -1, 1, 1), SliceAxis(image, -1, 2, 1)};
}

Channels ToHsv(const Channels& rgb) {
  const auto& [r, g, b] = rgb;
  const Value value = Max(Max(r, g), b);
  const Value range = value - Min(Min(r, g), b);
  const Value sixth = 1 / range * (1.0 / 6);
  const Value angle =
      Select(Eq(r, value), sixth * (g - b),
             Select(Eq(g, value), sixth * (b - r) + 2.0 / 6, sixth * (r - g) + 4.0 / 6));
  const Value hue = Select(range > 0, angle, 0);
  return {Select(hue < 0, hue + 1, hue), Select(value > 0, range / value, 0), value};
}

// How much of each primary the purest colour of a hue has.
Channels Primaries(Value hue) {
  const Value h = hue * 6;
  return {Clamp(Abs(h - 3) - 1, 0, 1), Clamp(2 - Abs(h - 2), 0, 1), Clamp(2 - Abs(h - 4), 0, 1)};
}

Channels ToRgb(const Channels& hsv) {
  const auto& [hue, saturation, value] = hsv;
  Channels rgb = Primaries(hue);
  for (Value& channel : rgb) channel = (1 - saturation + saturation * channel) * value;
  return rgb;
}

template <Channels (*kConvert)(const Channels&)>
void LowerConversion(OpContext& op) {
  op.Output(0, Concat(kConvert(ChannelsInput(op, MinRank(1))), -1));
}

// The darkest and the brightest channel keep their levels, even negative ones.
void LowerAdjustHue(OpContext& op) {
  const Channels rgb = ChannelsInput(op, MinRank(3));
  const Channels hsv = ToHsv(rgb);
  const Value darkest = Min(Min(rgb[0], rgb[1]), rgb[2]);
  const Value hue = hsv[0] + op.Input(1, Rank(0));
  Channels turned = Primaries(hue - Floor(hue));
  for (Value& channel : turned) channel = darkest + channel * (hsv[2] - darkest);
  op.Output(0, Concat(turned, -1));
}

void LowerAdjustSaturation(OpContext& op) {
  Channels hsv = ToHsv(ChannelsInput(op, MinRank(3)));
  hsv[1] = Clamp(hsv[1] * op.Input(1, Rank(0)), 0, 1);
  op.Output(0, Concat(ToRgb(hsv), -1));
}

void LowerAdjustContrast(OpContext& op) {
  const Value images = op.Input(0, MinRank(3));
  const Value mean = ReduceSum(images, {-3, -2}, kKeepDims) / (images.dim(-3) * images.dim(-2));
  op.Output(0, (images - mean) * op.Input(1, Rank(0)) + mean);
}

constexpr char kConversionArgs[] = "images: T -> output: T";
constexpr char kConversionT[] = "T: {floats} = float32";
constexpr char kAdjustmentT[] = "T: {float16, float32} = float32";

constexpr OpDef kOps[] = {
    {"RGBToHSV", kConversionArgs, kConversionT, LowerConversion<ToHsv>, kWidensHalves},
    {"HSVToRGB", kConversionArgs, kConversionT, LowerConversion<ToRgb>, kWidensHalves},
    {"AdjustHue", "images: T, delta: float32 -> output: T", kAdjustmentT, LowerAdjustHue,
     kWidensHalves},
    {"AdjustSaturation", "images: T, scale: float32 -> output: T", kAdjustmentT,
     LowerAdjustSaturation, kWidensHalves},
    {"AdjustContrastv2", "images: T, contrast_factor: float32 -> output: T", kAdjustmentT,
     LowerAdjustContrast, kWidensHalves},
};

}  // namespace

OpTable ColorOps() { return kOps; }

}  // namespace kiln

#include "compiler/ops/sliding.h"

#include <algorithm>
#include <limits>
#include <string>

#include "absl/strings/match.h"

namespace kiln {
namespace {

// TensorFlow's limit too. It keeps the products below from overflowing.
constexpr int64_t kMaxStep = std::numeric_limits<int32_t>::max();

bool AllWithin(DimSpan values, int64_t least) {
  return std::ranges::all_of(values, [&](int64_t x) { return x >= least && x <= kMaxStep; });
}

void ReadExplicitPadding(OpContext& op, Sliding& sliding) {
  const DimSpan pairs = op.HasAttr("explicit_paddings") ? op.Ints("explicit_paddings") : DimSpan();
  if (op.String("padding") != "EXPLICIT") {
    if (!pairs.empty()) op.Invalid("expected explicit_paddings only with EXPLICIT padding");
    return;
  }
  const size_t rank = sliding.window.size() + 2;
  if (pairs.size() != 2 * rank || !AllWithin(pairs, 0)) {
    return op.Invalid("expected explicit_paddings to be %d non-negative int32 values, got %s",
                      2 * rank, Print(pairs));
  }
  const size_t channels = IsChannelsFirst(op) ? 1 : rank - 1;
  if (pairs[0] + pairs[1] + pairs[2 * channels] + pairs[2 * channels + 1] != 0) {
    return op.Invalid("expected no padding of the batch or channels, got %s", Print(pairs));
  }
  const DimSpan spatial = pairs.subspan(IsChannelsFirst(op) ? 4 : 2);
  for (size_t i = 0; i < rank - 2; ++i) {
    sliding.low[i] = spatial[2 * i];
    sliding.high[i] = spatial[2 * i + 1];
  }
}

}  // namespace

bool IsChannelsFirst(const OpContext& op) {
  if (!op.HasAttr("data_format")) return false;
  const std::string& format = op.String("data_format");
  return absl::StartsWith(format, "NC") || format == "CHANNELS_FIRST";
}

Value ToChannelsLast(const OpContext& op, Value x) {
  return IsChannelsFirst(op) ? MoveAxis(x, 1, -1) : x;
}

Value FromChannelsLast(const OpContext& op, Value x) {
  return IsChannelsFirst(op) ? MoveAxis(x, -1, 1) : x;
}

Value PerChannel(OpContext& op, int index, Value x) {
  const Value values = op.Input(index, Rank(1));
  if (values.size() != x.dim(-1)) {
    op.Invalid("expected input %d to have a value for each of %d channels, got %s", index,
               x.dim(-1), Print(values.type()));
  }
  return values;
}

Dims PerAxis(OpContext& op, absl::string_view name, DimSpan values, int spatial) {
  if (values.size() != spatial + 2 || !AllWithin(values, 1)) {
    op.Invalid("expected %s to be %d positive int32 values, got %s", name, spatial + 2,
               Print(values));
    return Framed(1, Dims(spatial, 1), 1);
  }
  return IsChannelsFirst(op) ? Framed(values[0], values.subspan(2), values[1]) : Join(values, {});
}

Dims PerSpatialAxis(OpContext& op, absl::string_view name, DimSpan values, int spatial) {
  const Dims all = PerAxis(op, name, values, spatial);
  if (all.front() != 1 || all.back() != 1) {
    op.Invalid("expected %s of 1 for the batch and channels, got %s", name, Print(values));
  }
  return Middle(all);
}

Dims Framed(int64_t first, DimSpan middle, int64_t last) {
  return Join(Join({first}, middle), {last});
}

Dims Middle(DimSpan values) { return {values.begin() + 1, values.end() - 1}; }

Sliding Slide(OpContext& op, DimSpan space, DimSpan window, DimSpan stride, DimSpan dilation) {
  const Dims zeros(space.size(), 0);
  Sliding s{Join(window, {}), Join(stride, {}), Join(dilation, {}), zeros, zeros, zeros};
  if (!AllWithin(window, 1)) op.Invalid("expected a window with elements, got %s", Print(window));
  ReadExplicitPadding(op, s);
  for (size_t i = 0; op.ok() && i < space.size(); ++i) {
    const int64_t span = (window[i] - 1) * dilation[i] + 1;
    if (op.String("padding") == "SAME") {
      s.count[i] = CeilDiv(space[i], stride[i]);
      const int64_t needed = std::max<int64_t>((s.count[i] - 1) * stride[i] + span - space[i], 0);
      s.low[i] = needed / 2;
      s.high[i] = needed - s.low[i];
    } else {
      // As this rounds toward zero, a window may be a little too large and only never fit.
      s.count[i] = (s.low[i] + space[i] + s.high[i] - span + stride[i]) / stride[i];
    }
    if (s.count[i] < 0) {
      op.Invalid("expected an image that holds a window of %s, got %s", Print(window),
                 Print(space));
      s.count[i] = 0;
    }
    s.stride[i] = std::min(stride[i], s.low[i] + space[i] + s.high[i] + 1);  // Else never stepped.
  }
  return s;
}

Sliding SlidePool(OpContext& op, Value image, DimSpan ksize, DimSpan strides) {
  const int spatial = image.rank() - 2;
  const Dims space = Middle(image.dims());
  const Dims window = PerSpatialAxis(op, "ksize", ksize, spatial);
  Sliding s =
      Slide(op, space, window, PerSpatialAxis(op, "strides", strides, spatial), Dims(spatial, 1));
  for (int i = 0; op.ok() && i < spatial; ++i) {
    if (std::max(s.low[i], s.high[i]) >= window[i]) {
      op.Invalid("expected padding smaller than the window, %s", Print(window));
    }
    if (s.count[i] == 0 || space[i] == 0) continue;
    const int64_t travel = (s.count[i] - 1) * s.stride[i];
    const int64_t reach = std::min(window[i] - s.low[i], space[i]);
    s.low[i] = std::min(s.low[i], travel);
    s.high[i] = std::max<int64_t>(travel + reach - space[i], 0);
    s.window[i] = s.low[i] + reach;
  }
  return s;
}

Sliding SlideAtRates(OpContext& op, Value image, DimSpan window) {
  const int spatial = image.rank() - 2;
  const Dims stride = PerSpatialAxis(op, "strides", op.Ints("strides"), spatial);
  const Dims rates = op.HasAttr("rates") ? PerSpatialAxis(op, "rates", op.Ints("rates"), spatial)
                                         : Dims(spatial, 1);
  return Slide(op, Middle(image.dims()), window, stride, rates);
}

Value PadImage(Value image, const Sliding& sliding, Operand filler) {
  return Pad(image, filler, Framed(0, sliding.low, 0), Framed(0, sliding.high, 0));
}

Value Patches(Value image, const Sliding& sliding, Operand filler) {
  return Windows(PadImage(image, sliding, filler), AxisRange(1, std::ssize(sliding.window) + 1),
                 sliding.window, sliding.stride, sliding.dilation);
}

Value ReducePatches(Prim combiner, Value patches) {
  return Reduce(combiner, patches, AxisRange(patches.rank() / 2 + 1, patches.rank()));
}

}  // namespace kiln

// Along one axis with stride s, element o of `y` and tap k meet at position o * s + k of the padded
// image. Writing k = t * s + p, position q * s + p is the sum over t of y[q - t] * filter[t, p]:
// each phase p is a plain convolution with every s-th tap, and no zeros need inserting.
//
//   taps 0 1 2 3 4, stride 2:   phase 0 has taps 0 2 4, and phase 1 has taps 1 3
//
// Phases with equally many taps read the same elements of `y`, so they are the channels of one
// convolution. That makes at most two convolutions per axis, whatever the stride.
#include "compiler/passes/transposed_conv.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

Dims Framed(int64_t first, DimSpan middle, int64_t last) {
  return Join(Join({first}, middle), {last});
}

// {a[0], b[0], a[1], b[1], ...}.
Dims Interleave(DimSpan a, DimSpan b) {
  Dims both;
  for (size_t i = 0; i < a.size(); ++i) both.insert(both.end(), {a[i], b[i]});
  return both;
}

class PhaseDecomposition {
 public:
  PhaseDecomposition(Value y, DimSpan window, ConvSteps steps, DimSpan dims)
      : y_(y), window_(window), steps_(std::move(steps)), dims_(dims), n_(y.rank() - 2) {
    SpreadDilatedAxes();
    for (int i = 0; i < n_; ++i) {
      begin_.push_back(steps_.low[i] / steps_.stride[i]);
      extent_.push_back(CeilDiv(steps_.low[i] + dims[i + 1], steps_.stride[i]) - begin_[i]);
    }
  }

  Value Apply(Value filter) const { return MergePhases(Convolve(SplitTaps(filter), 0)); }

 private:
  // With both a stride and a dilation, phases read different elements. Such an axis, which Keras
  // refuses, has its zeros inserted after all.
  void SpreadDilatedAxes() {
    Dims spread(n_, 1);
    for (int i = 0; i < n_; ++i) {
      if (steps_.dilation[i] > 1) std::swap(spread[i], steps_.stride[i]);
    }
    const Dims none(n_ + 2, 0);
    y_ = Pad(y_, 0, none, none, Framed(1, spread, 1));
  }

  // [k.., depth, features] as [t.., features per group, group, p.., depth].
  Value SplitTaps(Value filter) const {
    Dims taps;
    Dims phases;
    Dims filler(n_ + 2, 0);
    Dims tap_axes;
    Dims phase_axes;
    for (int64_t i = 0; i < n_; ++i) {
      taps.push_back(CeilDiv(window_[i], steps_.stride[i]));
      phases.push_back(std::min(window_[i], steps_.stride[i]));
      filler[i] = taps[i] * phases[i] - window_[i];  // Never read.
      tap_axes.push_back(2 * i);
      phase_axes.push_back(2 * i + 1);
    }
    const int64_t depth = filter.dim(-2);
    const int64_t groups = dims_.back() / depth;
    const Value split =
        Reshape(Pad(filter, 0, Dims(n_ + 2, 0), filler),
                Join(Interleave(taps, phases), {depth, groups, filter.dim(-1) / groups}));
    return Transpose(split,
                     Join(Join(tap_axes, {2 * n_ + 2, 2 * n_ + 1}), Join(phase_axes, {2 * n_})));
  }

  // Gives [batch, q.., group, p.., depth]. Along the axes before `axis`, no tap is filler.
  Value Convolve(Value filter, int64_t axis) const {
    if (axis == n_) return ConvolveEqualPhases(filter);
    const int64_t phase_axis = n_ + 2 + axis;
    const int64_t taps = filter.dim(axis);
    const int64_t full = window_[axis] - (taps - 1) * steps_.stride[axis];
    const int64_t rest = filter.dim(phase_axis) - full;
    if (rest == 0) return Convolve(filter, axis + 1);
    const Value shorter = SliceAxis(SliceAxis(filter, phase_axis, full, rest), axis, 0, taps - 1);
    return Concat(
        {Convolve(SliceAxis(filter, phase_axis, 0, full), axis + 1), Convolve(shorter, axis + 1)},
        phase_axis);
  }

  Value ConvolveEqualPhases(Value filter) const {
    if (!filter.builder().ok()) return filter;
    Dims low;
    Dims high;
    for (int i = 0; i < n_; ++i) {
      low.push_back((filter.dim(i) - 1) * steps_.dilation[i] - begin_[i]);
      high.push_back(begin_[i] + extent_[i] - y_.dim(i + 1));
    }
    const DimSpan inputs = DimSpan(filter.dims()).first(n_ + 1);
    const DimSpan outputs = DimSpan(filter.dims()).subspan(n_ + 1);
    const Value flipped =
        Reshape(Reverse(filter, AxisRange(0, n_)), Join(inputs, {NumElements(outputs)}));
    const Value x = Conv(Pad(y_, 0, Framed(0, low, 0), Framed(0, high, 0)), flipped, Dims(n_, 1),
                         steps_.dilation);
    return Reshape(x, Join(Join({dims_[0]}, extent_), outputs));
  }

  // Puts each phase beside its q, and drops the image's padding.
  Value MergePhases(Value x) const {
    Dims untouched(2 * n_ + 3, 0);  // The phases that a window narrower than its stride skips.
    Dims space;
    Dims start;
    for (int i = 0; i < n_; ++i) {
      untouched[2 * i + 2] = steps_.stride[i] - x.dim(n_ + 2 + i);
      space.push_back(extent_[i] * steps_.stride[i]);
      start.push_back(steps_.low[i] % steps_.stride[i]);
    }
    const Dims pairs = Interleave(AxisRange(1, n_ + 1), AxisRange(n_ + 2, 2 * n_ + 2));
    x = Transpose(x, Join(Framed(0, pairs, n_ + 1), {2 * n_ + 2}));
    x = Pad(x, 0, Dims(untouched.size(), 0), untouched);
    return Slice(Reshape(x, Framed(dims_[0], space, dims_.back())), Framed(0, start, 0), dims_);
  }

  Value y_;
  const DimSpan window_;
  ConvSteps steps_;
  const DimSpan dims_;
  const int64_t n_;  // The number of spatial axes.
  Dims begin_;       // The range of q that covers the image.
  Dims extent_;
};

}  // namespace

Value TransposedConv(Value y, Value filter, const ConvSteps& steps, DimSpan dims) {
  if (y.size() == 0 || NumElements(dims) == 0) {
    return y.builder().Full({y.dtype(), Join(dims, {})}, 0);
  }
  return PhaseDecomposition(y, filter.dims(), steps, dims).Apply(filter);
}

// The cotangent slides over the image as a filter would, with stride and dilation exchanged. The
// batch is the depth that is summed, and each of the filter's input channels is an image.
Value ConvFilterGradient(Value y, Value image, const ConvSteps& steps, DimSpan dims) {
  const int64_t n = y.rank() - 2;
  const Dims space = AxisRange(1, n + 1);
  const int64_t batch = y.dim(0);
  const int64_t depth = dims[n];
  const int64_t groups = image.dim(-1) / depth;
  if (depth == 1 && groups > 1) {  // Depthwise: channels stay innermost, and nothing moves.
    const Value windows =
        MoveAxis(Windows(image, space, dims.first(n), steps.stride, steps.dilation), n + 1, -1);
    const Dims pixels = Pick(y.dims(), AxisRange(0, n + 1));
    const Value g = Reshape(y, Join(Join(pixels, Dims(n, 1)), {groups, y.dim(-1) / groups}));
    return Reshape(ReduceSum(ExpandDims(windows, -1) * g, AxisRange(0, n + 1)), dims);
  }
  Dims read;  // What the forward convolution reached.
  for (int64_t i = 0; i < n; ++i) {
    read.push_back((y.dim(i + 1) - 1) * steps.stride[i] + (dims[i] - 1) * steps.dilation[i] + 1);
  }
  image = Slice(image, Dims(n + 2, 0), Framed(batch, read, groups * depth));
  image = Reshape(image, Join(Framed(batch, read, groups), {depth}));
  image = Reshape(Transpose(image, Join(Framed(n + 2, space, n + 1), {0})),
                  Framed(depth, read, groups * batch));
  return MoveAxis(Conv(image, MoveAxis(y, 0, n), steps.dilation, steps.stride), 0, n);
}

}  // namespace kiln

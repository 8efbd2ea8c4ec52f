#include "compiler/ops/subscript.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/status.h"

namespace kiln {
namespace {

class Resolver {
 public:
  Resolver(const AttrReader& op, const TensorType& x, DimSpan begin, DimSpan end, DimSpan strides)
      : op_(op), x_(x), begin_(begin), end_(end), strides_(strides) {}

  absl::StatusOr<Subscripted> Run() && {
    KILN_RETURN_IF_ERROR(Validate());
    int skipped = x_.rank();  // The axes that the ellipsis stands for.
    for (int i = 0; i < size(); ++i) {
      if (!Has("ellipsis_mask", i) && !Has("new_axis_mask", i)) --skipped;
    }
    if (skipped < 0) {
      return Invalid("expected at most one index per axis of %s, got %d", Print(x_),
                     x_.rank() - skipped);
    }
    selection_.indexed.assign(size(), -1);
    for (int i = 0; i < size(); ++i) {
      if (Has("ellipsis_mask", i)) {
        TakeWhole(skipped);
      } else if (Has("new_axis_mask", i)) {
        selection_.result.push_back(1);
      } else {
        KILN_RETURN_IF_ERROR(Has("shrink_axis_mask", i) ? TakeIndex(i) : TakeRange(i));
      }
    }
    TakeWhole(x_.rank() - next_axis());
    return selection_;
  }

 private:
  static constexpr size_t kMaxEntries = 31;  // The masks are 32-bit integers.

  int size() const { return static_cast<int>(begin_.size()); }
  int next_axis() const { return static_cast<int>(selection_.start.size()); }
  bool Has(const char* mask, int i) const { return (op_.Int(mask) >> i & 1) != 0; }
  int64_t NextExtent() const { return x_.dims[next_axis()]; }

  absl::Status Validate() const {
    if (end_.size() != begin_.size() || strides_.size() != begin_.size() ||
        begin_.size() > kMaxEntries) {
      return Invalid("expected begin, end and strides of one length, up to %d, got %d, %d and %d",
                     kMaxEntries, begin_.size(), end_.size(), strides_.size());
    }
    const int count = std::popcount(static_cast<uint32_t>(op_.Int("ellipsis_mask")));
    return count > 1 ? Invalid("expected at most one ellipsis, got %d", count) : absl::OkStatus();
  }

  void Select(int64_t first, int64_t count, int64_t step) {
    selection_.start.push_back(count > 0 ? first : 0);
    selection_.extent.push_back(count);
    selection_.stride.push_back(count > 1 ? step : 1);
  }

  void KeepAxis(int64_t first, int64_t count, int64_t step) {
    Select(first, count, step);
    selection_.result.push_back(count);
  }

  void TakeWhole(int count) {
    for (int i = 0; i < count; ++i) KeepAxis(0, NextExtent(), 1);
  }

  absl::Status TakeIndex(int i) {
    const int64_t n = NextExtent();
    if (strides_[i] <= 0) {
      return Invalid("expected a positive stride beside an index, got %d", strides_[i]);
    }
    if (begin_[i] < -n || begin_[i] >= n) {
      return Invalid("expected an index in [%d, %d) for axis %d of %s, got %d", -n, n, next_axis(),
                     Print(x_), begin_[i]);
    }
    selection_.indexed[i] = next_axis();
    Select(begin_[i] < 0 ? begin_[i] + n : begin_[i], 1, 1);
    return absl::OkStatus();
  }

  absl::Status TakeRange(int i) {
    if (strides_[i] == 0) return Invalid("expected no zero stride, got %s", Print(strides_));
    const int64_t n = NextExtent();
    const int64_t step = std::clamp(strides_[i], -n - 1, n + 1);  // Longer ones select the same.
    const bool forward = step > 0;
    const int64_t low = forward ? 0 : -1;
    const int64_t high = low + n;
    const auto place = [&](int64_t at) { return std::clamp(at < 0 ? at + n : at, low, high); };
    const int64_t first = Has("begin_mask", i) ? (forward ? low : high) : place(begin_[i]);
    const int64_t stop = Has("end_mask", i) ? (forward ? high : low) : place(end_[i]);
    const int64_t distance = std::max<int64_t>(forward ? stop - first : first - stop, 0);
    KeepAxis(first, CeilDiv(distance, std::abs(step)), step);
    return absl::OkStatus();
  }

  const AttrReader& op_;
  const TensorType& x_;
  const DimSpan begin_;
  const DimSpan end_;
  const DimSpan strides_;
  Subscripted selection_;
};

}  // namespace

absl::StatusOr<Subscripted> ResolveSubscript(const AttrReader& op, const TensorType& x,
                                             DimSpan begin, DimSpan end, DimSpan strides) {
  return Resolver(op, x, begin, end, strides).Run();
}

}  // namespace kiln

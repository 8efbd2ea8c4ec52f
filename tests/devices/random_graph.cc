#include "tests/devices/random_graph.h"

#include <algorithm>
#include <cstdlib>
#include <random>
#include <utility>

#include "absl/strings/numbers.h"
#include "compiler/ir/formula.h"

namespace kiln {
namespace {

constexpr int64_t kMaxElements = 20000;

class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed) {}

  RandomCase Generate() && {
    values_.push_back(Source({AnyDType(), AnyDims(Between(0, 4))}));
    for (int64_t steps = Between(2, 9); steps > 0; --steps) {
      const Value next = Step(Between(0, 3) > 0 ? values_.back() : OneOf(values_));
      if (next.size() <= kMaxElements && next.rank() <= 6) values_.push_back(next);
    }
    return {std::move(builder_).Finish({values_.back(), OneOf(values_)}).value(), args_};
  }

 private:
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % static_cast<uint64_t>(high - low + 1));
  }

  template <typename T>
  T OneOf(const std::vector<T>& choices) {
    return choices[Between(0, std::ssize(choices) - 1)];
  }

  DType AnyDType() {
    using enum DType;
    return OneOf<DType>(
        {kF32, kF32, kF32, kF32, kF64, kF16, kBF16, kI8, kU8, kI16, kI32, kU32, kI64});
  }

  int64_t AnyExtent() {
    if (Between(0, 40) == 0) return 0;
    return OneOf<int64_t>({1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 33, 70});
  }

  Dims AnyDims(int64_t rank) {
    Dims dims(rank);
    do {
      std::ranges::generate(dims, [&] { return AnyExtent(); });
    } while (NumElements(dims) > kMaxElements / 4);
    return dims;
  }

  Dims Each(int64_t count, int64_t low, int64_t high) {
    Dims values(count);
    std::ranges::generate(values, [&] { return Between(low, high); });
    return values;
  }

  Value Source(const TensorType& type) {
    if (type.rank() > 0 && Between(0, 9) == 0) {
      return Convert(builder_.Iota({DType::kI32, type.dims}, Between(0, type.rank() - 1)) % 9,
                     type.dtype);
    }
    const Tensor value = Tensor::FromInts(type, Each(type.size(), -3, 3));
    if (Between(0, 2) == 0) return builder_.Constant(value);
    args_.push_back(value);
    return builder_.Param(type);
  }

  // A value that broadcasts to `x`.
  Value PeerOf(Value x) {
    for (Value value : values_) {
      if (value.type() == x.type() && Between(0, 1) == 0) return value;
    }
    Dims dims(x.dims().begin() + Between(0, x.rank()), x.dims().end());
    for (int64_t& extent : dims) extent = Between(0, 3) == 0 ? 1 : extent;
    return Source({x.dtype(), dims});
  }

  static Value Small(Value x) { return IsFloat(x.dtype()) ? Clamp(x, -9, 9) : x; }

  Value Step(Value x) {
    if (x.rank() == 0) return Between(0, 1) == 0 ? Arithmetic(x) : BroadcastTo(x, AnyDims(2));
    constexpr Value (Generator::* kSteps[])(Value) = {
        &Generator::Arithmetic, &Generator::Arithmetic, &Generator::Arithmetic,
        &Generator::Reshaped,   &Generator::Reshaped,   &Generator::Transposed,
        &Generator::Sliced,     &Generator::Stretched,  &Generator::Joined,
        &Generator::Padded,     &Generator::Pooled,     &Generator::Reduced,
        &Generator::Scanned,    &Generator::Gathered,   &Generator::Scattered,
        &Generator::Multiplied, &Generator::Convolved,
    };
    return (this->*kSteps[Between(0, std::size(kSteps) - 1)])(x);
  }

  int64_t AxisOf(Value x) { return Between(0, x.rank() - 1); }

  Value Arithmetic(Value x) {
    using enum Prim;
    const Value y = PeerOf(x);
    switch (Between(0, 5)) {
      case 0:
        return Select(x < y, -x, Abs(y));
      case 1:
        return Small(Convert(x, AnyDType()));
      case 2:
        if (IsInteger(x.dtype())) return Binary(OneOf<Prim>({kDiv, kRem, kShl, kShr, kXor}), x, y);
        [[fallthrough]];
      default:
        return Small(Binary(OneOf<Prim>({kAdd, kSub, kMul, kMax, kMin}), x, y));
    }
  }

  Value Reshaped(Value x) {
    Dims dims;
    int64_t rest = x.size();
    for (int64_t axes = Between(0, 3); axes > 0; --axes) {
      int64_t extent = Between(1, 12);
      while (rest % extent != 0) --extent;
      dims.push_back(extent);
      rest /= extent;
    }
    dims.insert(dims.begin() + Between(0, std::ssize(dims)), rest);
    return Reshape(x, dims);
  }

  Value Transposed(Value x) {
    const int64_t from = AxisOf(x);
    return MoveAxis(x, from, AxisOf(x));
  }

  Value Sliced(Value x) {
    const int64_t axis = AxisOf(x);
    if (x.dim(axis) == 0) return x;
    const int64_t start = Between(0, x.dim(axis) - 1);
    const auto stride = OneOf<int64_t>({1, 1, 2, -1, -3});
    const int64_t most = stride > 0 ? (x.dim(axis) - 1 - start) / stride + 1 : start / -stride + 1;
    return SliceAxis(x, axis, start, Between((most + 1) / 2, most), stride);
  }

  Value Stretched(Value x) {
    const int64_t axis = Between(0, x.rank());
    Dims dims = x.dims();
    dims.insert(dims.begin() + axis, Between(1, 5));
    return BroadcastTo(ExpandDims(x, axis), dims);
  }

  Value Joined(Value x) {
    const int64_t axis = AxisOf(x);
    TensorType other = x.type();
    other.dims[axis] = Between(0, 5);
    const Value first = Source(other);
    return Between(0, 1) == 0 ? Concat({first, x}, axis) : Concat({x, first, x}, axis);
  }

  Value Padded(Value x) {
    const Value filler = Source({x.dtype()});
    const Dims low = Each(x.rank(), 0, 2);
    const Dims high = Each(x.rank(), 0, 1);
    return Pad(x, filler, low, high, Each(x.rank(), 1, Between(1, 2)));
  }

  Prim AnyCombiner() { return OneOf<Prim>({Prim::kAdd, Prim::kAdd, Prim::kMax, Prim::kMin}); }

  Value Pooled(Value x) {
    const Dims axes = x.rank() > 2 ? Dims{0, 1} : Dims{0};
    const Dims steps = Each(6, 1, 3);
    const auto part = [&](size_t i) { return DimSpan(steps).subspan(2 * i, axes.size()); };
    const Value windows = Windows(x, axes, part(0), part(1), part(2));
    return Small(Reduce(AnyCombiner(), windows, AxisRange(x.rank(), windows.rank())));
  }

  Value Reduced(Value x) {
    Dims axes = {AxisOf(x)};
    if (Between(0, 1) == 0) axes = OtherAxes(x.rank(), axes);
    const Prim combiner = AnyCombiner();
    return Small(Reduce(combiner, x, axes, Between(0, 1) == 0 ? kKeepDims : kDropDims));
  }

  Value Scanned(Value x) {
    const Prim combiner = AnyCombiner();
    return Small(Scan(combiner, x, AxisOf(x)));
  }

  // Some are out of range, and some collide.
  std::vector<Value> IndicesInto(Value x) {
    const TensorType type{OneOf<DType>({DType::kI32, DType::kI64}), Each(Between(0, 2), 1, 19)};
    std::vector<Value> indices(Between(1, std::min(2, x.rank())));
    for (Value& index : indices) index = Source(type) + 2;
    return indices;
  }

  Value Gathered(Value x) {
    const std::vector<Value> indices = IndicesInto(x);
    return indices.size() == 1 ? GatherAxis(x, AxisOf(x), indices[0]) : Gather(x, indices);
  }

  Value Scattered(Value x) {
    const std::vector<Value> indices = IndicesInto(x);
    const TensorType type = Gather(x, indices).type();
    if (type.size() > kMaxElements) return x;
    const Value updates = Source(type);
    return Small(Scatter(x, updates, indices, Between(0, 1) == 0 ? Prim::kSecond : AnyCombiner()));
  }

  Value Multiplied(Value x) {
    if (x.rank() == 1) x = ExpandDims(x, 0);
    if (x.dim(-1) > 2000 || x.dim(-2) > 2000) return x;
    const bool on_left = Between(0, 2) > 0;
    Dims dims(x.dims().begin() + Between(0, x.rank() - 2), x.dims().end());
    dims.end()[-2] = on_left ? x.dim(-1) : AnyExtent();
    dims.back() = on_left ? AnyExtent() : x.dim(-2);
    if (NumElements(dims) > 4 * kMaxElements) return x;
    const Value y = Source({x.dtype(), dims});
    return Small(on_left ? Dot(x, y) : Dot(y, x));
  }

  Value Convolved(Value x) {
    while (x.rank() < 3) x = ExpandDims(x, 0);
    const int64_t channels = x.dim(-1);
    if (x.rank() > 5 || channels == 0 || channels > 100) return x;
    auto groups = OneOf<int64_t>({1, 1, 2, channels});
    if (channels % groups != 0) groups = 1;
    const int spatial = x.rank() - 2;
    const Dims taps = Each(spatial, 1, 3);
    const int64_t features = groups * (groups > 2 ? Between(1, 2) : AnyExtent());
    const Value filter = Source({x.dtype(), Join(taps, {channels / groups, features})});
    const Dims border = Join(Join({0}, Each(spatial, 0, 2)), {0});
    const Dims stride = Each(spatial, 1, 2);
    return Small(Conv(Pad(x, 0, border, border), filter, stride, Each(spatial, 1, 2)));
  }

  std::mt19937 random_;
  Builder builder_;
  std::vector<Value> values_;
  std::vector<Tensor> args_;
};

}  // namespace

RandomCase MakeRandomCase(uint32_t seed) { return Generator(seed).Generate(); }

uint32_t SeedCount(uint32_t usual) {
  const char* asked = std::getenv("KILN_TEST_SEEDS");
  uint32_t count = 0;
  return asked != nullptr && absl::SimpleAtoi(asked, &count) ? count : usual;
}

}  // namespace kiln

// Random tensors, from TensorFlow's streams. An op differs from its stateless forms only in where
// its stream starts: after the node's last run, at a scrambled seed, or at a given key and counter.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <random>
#include <type_traits>
#include <vector>

#include "base/element.h"
#include "compiler/ops/host_context.h"
#include "compiler/ops/philox.h"
#include "compiler/ops/variable.h"

namespace kiln {
namespace {

// A run reserves this much of its stream for each element, however little it uses.
constexpr uint64_t kBlocksPerElement = 256;
constexpr int64_t kElementsBetweenPolls = 1 << 18;

enum Algorithm : uint8_t { kPhilox = 1, kThreeFry = 2, kAutomatic = 3 };

uint64_t JoinWords(uint32_t low, uint32_t high) { return low | uint64_t{high} << 32; }
uint64_t BitsAt(const Tensor& x, int64_t index) { return static_cast<uint64_t>(x.IntAt(index)); }

// The stream of one node in one session.
class NodeStream {
 public:
  NodeStream(uint64_t seed, uint64_t seed2) {
    if (seed == 0 && seed2 == 0) {
      std::random_device entropy;
      seed = JoinWords(entropy(), entropy());
      seed2 = JoinWords(entropy(), entropy());
    }
    start_ = {seed, absl::MakeUint128(seed2, 0)};
  }

  Philox Reserve(uint64_t blocks) { return start_.Skipped(used_.fetch_add(blocks)); }

 private:
  Philox start_;
  std::atomic<uint64_t> used_ = 0;
};

absl::StatusOr<Philox> ScrambleSeed(const Tensor& seed) {
  if (seed.dims() != Dims{2}) return Invalid("expected a seed of two, got %s", Print(seed.type()));
  const Philox::Block x =
      Philox{0x02461e293ec8f720, absl::MakeUint128(BitsAt(seed, 1), BitsAt(seed, 0))}.Next();
  return Philox{JoinWords(x[0], x[1]), absl::MakeUint128(JoinWords(x[2], x[3]), 0)};
}

absl::Status CheckAlgorithm(const Tensor& alg) {
  if (alg.IntAt(0) == kPhilox || alg.IntAt(0) == kAutomatic) return absl::OkStatus();
  if (alg.IntAt(0) == kThreeFry) return absl::UnimplementedError("ThreeFry is not supported");
  return Invalid("there is no algorithm number %d", alg.IntAt(0));
}

// Where this run's stream starts. A stateful op's next run starts `blocks` later.
absl::StatusOr<Philox> StreamOf(const HostContext& op, uint64_t blocks) {
  if (op.HasAttr("seed2")) {
    return op.State<NodeStream>(op.Int("seed"), op.Int("seed2"))->Reserve(blocks);
  }
  if (op.HasAttr("Tseed")) return ScrambleSeed(op.Inputs("seed")[0]);
  KILN_RETURN_IF_ERROR(CheckAlgorithm(op.Inputs("alg")[0]));
  const Tensor& key = op.Inputs("key")[0];
  const Tensor& counter = op.Inputs("counter")[0];
  if (key.size() != 1 || counter.size() < 2) {
    return Invalid("expected a key of one and a counter of two, got %s and %s", Print(key.type()),
                   Print(counter.type()));
  }
  return Philox{BitsAt(key, 0), absl::MakeUint128(BitsAt(counter, 1), BitsAt(counter, 0))};
}

// Uniform in [0, 1): random bits as the mantissa of a number in [1, 2).
float UnitFloat(uint32_t word, int bits = 23) {
  return std::bit_cast<float>(0x3f800000 | (word << (23 - bits) & 0x7fffff)) - 1;
}

double UnitDouble(uint32_t high, uint32_t low) {
  return std::bit_cast<double>(JoinWords(low, 0x3ff00000 | (high & 0xfffff))) - 1;
}

// What one block gives: four 32-bit values, or two of 64 bits.
template <typename T>
using Group = std::array<T, sizeof(Philox::Block) / sizeof(T)>;

template <typename Real>
Group<Real> Uniforms(const Philox::Block& x, int bits = 23) {
  if constexpr (std::is_same_v<Real, double>) {
    return {UnitDouble(x[0], x[1]), UnitDouble(x[2], x[3])};
  } else {
    return {UnitFloat(x[0], bits), UnitFloat(x[1], bits), UnitFloat(x[2], bits),
            UnitFloat(x[3], bits)};
  }
}

// By the Box-Muller transform.
template <typename Real>
Group<Real> Normals(const Philox::Block& x) {
  Group<Real> group = Uniforms<Real>(x);
  for (size_t i = 0; i < group.size(); i += 2) {
    const Real radius = std::sqrt(-2 * std::log(std::max(group[i], static_cast<Real>(1e-7))));
    const auto angle = static_cast<Real>(2 * std::numbers::pi * group[i + 1]);
    group[i] = radius * std::sin(angle);
    group[i + 1] = radius * std::cos(angle);
  }
  return group;
}

template <typename Real>
Group<Real> NormalsWithinTwo(Philox stream) {
  Group<Real> group;
  size_t filled = 0;
  while (filled < group.size()) {
    for (const Real x : Normals<Real>(stream.Next())) {
      if (std::abs(x) < 2 && filled < group.size()) group[filled++] = x;
    }
  }
  return group;
}

// Outputs a tensor of the shape in input 0. `draw` gives a Group from the stream and its number.
template <typename Draw>
absl::Status OutputGroups(HostContext& op, Draw draw) {
  const std::vector<int64_t> dims = op.Input(0).ToInts();
  KILN_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate({op.OutputType(0), Dims(dims.begin(), dims.end())}));
  const int64_t size = result.size();
  const bool is_half = IsHalf(result.dtype());
  KILN_ASSIGN_OR_RETURN(const Philox stream, StreamOf(op, size * kBlocksPerElement));
  for (int64_t at = 0, number = 0; at < size; ++number) {
    if (at > 0 && at % kElementsBetweenPolls == 0) KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    for (const auto x : draw(stream, number)) {
      if (at == size) break;
      if (is_half) {
        StoreDouble(result.dtype(), result.mutable_data(), at++, static_cast<double>(x));
      } else {
        std::memcpy(result.mutable_data() + at++ * sizeof(x), &x, sizeof(x));
      }
    }
  }
  return op.Output(0, std::move(result));
}

template <typename Real>
absl::Status Uniform(HostContext& op) {
  const DType dtype = op.OutputType(0);
  const int bits = dtype == DType::kF16 ? 10 : dtype == DType::kBF16 ? 7 : 23;
  return OutputGroups(op, [&](Philox stream, uint64_t group) {
    return Uniforms<Real>(stream.Skipped(group).Next(), bits);
  });
}

template <typename Real>
absl::Status Normal(HostContext& op) {
  return OutputGroups(op, [](Philox stream, uint64_t group) {
    return Normals<Real>(stream.Skipped(group).Next());
  });
}

template <typename Real>
absl::Status Truncated(HostContext& op) {
  constexpr uint64_t kBlocksPerGroup = Group<Real>().size() * kBlocksPerElement / 4;
  return OutputGroups(op, [](Philox stream, uint64_t group) {
    return NormalsWithinTwo<Real>(stream.Skipped(group * kBlocksPerGroup));
  });
}

// In [minval, maxval), or any value if the op has no bounds.
template <typename Bits>
absl::Status Integers(HostContext& op) {
  Bits low = 0;
  Bits range = 0;
  if (!op.Inputs("minval").empty()) {
    const int64_t minval = op.Inputs("minval")[0].IntAt(0);
    const int64_t maxval = op.Inputs("maxval")[0].IntAt(0);
    if (minval >= maxval && std::ranges::count(op.Input(0).ToInts(), 0) == 0) {
      return Invalid("expected minval below maxval, got %d and %d", minval, maxval);
    }
    low = static_cast<Bits>(minval);
    range = static_cast<Bits>(maxval) - low;
  }
  return OutputGroups(op, [&](Philox stream, uint64_t number) {
    auto group = std::bit_cast<Group<Bits>>(stream.Skipped(number).Next());
    for (Bits& x : group) x = range == 0 ? x : low + x % range;
    return group;
  });
}

using Kernel = absl::Status (*)(HostContext& op);

template <Kernel kNarrow, Kernel kWide>
absl::Status ByWidth(HostContext& op) {
  return SizeOf(op.OutputType(0)) == 8 ? kWide(op) : kNarrow(op);
}

constexpr Kernel kUniform = ByWidth<Uniform<float>, Uniform<double>>;
constexpr Kernel kNormal = ByWidth<Normal<float>, Normal<double>>;
constexpr Kernel kTruncated = ByWidth<Truncated<float>, Truncated<double>>;
constexpr Kernel kIntegers = ByWidth<Integers<uint32_t>, Integers<uint64_t>>;

absl::Status RunShuffle(HostContext& op) {
  const Tensor& x = op.Input(0);
  const int64_t rows = x.size() > 1 ? x.dims()[0] : 1;
  KILN_ASSIGN_OR_RETURN(const Philox stream, StreamOf(op, CeilDiv(rows - 1, 4)));
  KILN_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(x.type()));
  std::byte* data = result.mutable_data();
  std::copy_n(x.data(), x.bytes(), data);
  const int64_t bytes = x.bytes() / rows;
  PhiloxWords words(stream);
  for (int64_t i = 0; i < rows - 1; ++i) {
    const int64_t other = i + words.Next() % (rows - i);
    if (other != i)
      std::swap_ranges(data + i * bytes, data + (i + 1) * bytes, data + other * bytes);
  }
  return op.Output(0, result.OwningElements());
}

// Running sums of exp(logit), to which logits that are not finite add nothing.
std::vector<double> CumulativeWeights(const Tensor& logits) {
  std::vector<double> sums = logits.ToDoubles();
  double top = std::numeric_limits<double>::lowest();
  for (const double logit : sums) top = std::isfinite(logit) ? std::max(top, logit) : top;
  double total = 0;
  for (double& x : sums) x = total += std::isfinite(x) ? std::exp(x - top) : 0;
  return sums;
}

absl::Status RunMultinomial(HostContext& op) {
  const Tensor& logits = op.Input(0);
  const int64_t batch = logits.dims()[0];
  const int64_t classes = logits.dims()[1];
  const int64_t samples = op.Input(1).IntAt(0);
  KILN_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate({op.OutputType(0), {batch, samples}}));
  if (classes == 0) return Invalid("expected at least one class, got %s", Print(logits.type()));
  const uint64_t reserved = batch * RoundUp(samples, 4) * 2;  // A sample takes two words.
  KILN_ASSIGN_OR_RETURN(const Philox stream, StreamOf(op, reserved * kBlocksPerElement));
  PhiloxWords words(stream);
  std::vector<double> sums;
  for (int64_t at = 0, size = result.size(); at < size; ++at) {
    if (at % kElementsBetweenPolls == 0) KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    if (at % samples == 0) sums = CumulativeWeights(logits.Part(at / samples * classes, {classes}));
    const uint32_t high = words.Next();
    const double sought = UnitDouble(high, words.Next()) * sums.back();
    StoreInt(result.dtype(), result.mutable_data(), at,
             std::ranges::upper_bound(sums, sought) - sums.begin());
  }
  return op.Output(0, std::move(result));
}

Tensor Words64(DType dtype, absl::Span<const uint64_t> words) {
  return Tensor::FromInts({dtype, {std::ssize(words)}},
                          std::vector<int64_t>(words.begin(), words.end()));
}

absl::Status RunGetAlg(HostContext& op) {
  return op.Output(op.num_outputs() - 1, Tensor::FromInts({DType::kI32}, {kPhilox}));
}

absl::Status RunGetKeyCounter(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Philox stream, ScrambleSeed(op.Input(0)));
  KILN_RETURN_IF_ERROR(op.Output(0, Words64(DType::kU64, {stream.key})));
  KILN_RETURN_IF_ERROR(
      op.Output(1, Words64(DType::kU64, {0, absl::Uint128High64(stream.counter)})));
  return op.num_outputs() > 2 ? RunGetAlg(op) : absl::OkStatus();
}

// A tf.random.Generator is a variable that holds a counter and then a key.
absl::Status RunSkip(HostContext& op) {
  constexpr int64_t kWords = 3;
  KILN_ASSIGN_OR_RETURN(Variable * variable, op.ObjectInput<Variable>(0));
  KILN_RETURN_IF_ERROR(CheckAlgorithm(op.Input(1)));
  return variable->Update(DType::kI64, [&](VariableUpdate& update) {
    const Tensor state = update.value();
    if (state.rank() != 1 || state.size() < kWords) {
      return Invalid("expected a state of %d or more, got %s", kWords, Print(state.type()));
    }
    const absl::uint128 counter = absl::MakeUint128(BitsAt(state, 1), BitsAt(state, 0)) +
                                  BitsAt(op.Input(2), 0) * kBlocksPerElement;
    std::vector<int64_t> next = state.ToInts();
    next[0] = static_cast<int64_t>(absl::Uint128Low64(counter));
    next[1] = static_cast<int64_t>(absl::Uint128High64(counter));
    update.Replace(Tensor::FromInts(state.type(), next));
    return op.num_outputs() > 0 ? op.Output(0, state.Part(0, {kWords})) : absl::OkStatus();
  });
}

#define KILN_SEEDS "; seed: int = 0; seed2: int = 0"
#define KILN_SEED "shape: T rank 1, seed: Tseed"
#define KILN_SEED_TYPES "; T: {index} = int32; Tseed: {index} = int64"
#define KILN_KEY "key: uint64 rank 1, counter: uint64 rank 1, alg: int32 rank 0"
#define KILN_BOUNDS ", minval: dtype rank 0, maxval: dtype rank 0 -> output: dtype"
#define KILN_LOGITS "logits: T rank 2, num_samples: int32 rank 0"

constexpr char kArgs[] = "shape: T rank 1 -> output: dtype";
constexpr char kAttrs[] = "dtype: {floats}; T: {index}" KILN_SEEDS;
constexpr char kV1Args[] = KILN_SEED " -> output: dtype";
constexpr char kV1Attrs[] = "dtype: {floats} = float32" KILN_SEED_TYPES;
constexpr char kV2Args[] = "shape: Tshape rank 1, " KILN_KEY " -> output: dtype";
constexpr char kV2Attrs[] = "dtype: {floats} = float32; Tshape: {index} = int32";

constexpr OpDef kOps[] = {
    {"RandomUniform", kArgs, kAttrs, kUniform, kStateful},
    {"RandomStandardNormal", kArgs, kAttrs, kNormal, kStateful},
    {"TruncatedNormal", kArgs, kAttrs, kTruncated, kStateful},
    {"RandomUniformInt",
     "shape: T rank 1, minval: Tout rank 0, maxval: Tout rank 0 -> output: Tout",
     "Tout: {index}; T: {index}" KILN_SEEDS, kIntegers, kStateful},
    {"RandomShuffle", "value: T -> output: T", "T: {any, complex}" KILN_SEEDS, RunShuffle,
     kStateful},
    {"Multinomial", KILN_LOGITS " -> output: output_dtype",
     "T: {floats}; output_dtype: {index} = int64" KILN_SEEDS, RunMultinomial, kStateful},
    {"StatelessRandomUniform", kV1Args, kV1Attrs, kUniform},
    {"StatelessRandomNormal", kV1Args, kV1Attrs, kNormal},
    {"StatelessTruncatedNormal", kV1Args, kV1Attrs, kTruncated},
    {"StatelessRandomUniformInt", KILN_SEED KILN_BOUNDS, "dtype: {index}" KILN_SEED_TYPES,
     kIntegers},
    {"StatelessRandomUniformFullInt", kV1Args,
     "dtype: {index, uint32, uint64} = uint64; T: {index} = int32; "
     "Tseed: {index, uint32, uint64} = int64",
     kIntegers},
    {"StatelessMultinomial", KILN_LOGITS ", seed: Tseed -> output: output_dtype",
     "T: {floats}; Tseed: {index} = int64; output_dtype: {index} = int64", RunMultinomial},
    {"StatelessRandomUniformV2", kV2Args, kV2Attrs, kUniform},
    {"StatelessRandomNormalV2", kV2Args, kV2Attrs, kNormal},
    {"StatelessTruncatedNormalV2", kV2Args, kV2Attrs, kTruncated},
    {"StatelessRandomUniformIntV2", "shape: Tshape rank 1, " KILN_KEY KILN_BOUNDS,
     "dtype: {index}; Tshape: {index} = int32", kIntegers},
    {"StatelessRandomUniformFullIntV2", kV2Args,
     "dtype: {index, uint32, uint64} = uint64; Tshape: {index} = int32", kIntegers},
    {"StatelessShuffle", "value: T, " KILN_KEY " -> output: T", "T: {any, complex}", RunShuffle},
    {"StatelessRandomGetKeyCounter", "seed: Tseed -> key: uint64, counter: uint64",
     "Tseed: {index} = int64", RunGetKeyCounter},
    {"StatelessRandomGetKeyCounterAlg", "seed: Tseed -> key: uint64, counter: uint64, alg: int32",
     "Tseed: {index} = int64", RunGetKeyCounter},
    {"StatelessRandomGetAlg", "-> alg: int32", "", RunGetAlg},
    {"RngReadAndSkip",
     "resource: resource, alg: int32 rank 0, delta: uint64 rank 0 -> value: int64", "", RunSkip,
     kStateful},
    {"RngSkip", "resource: resource, algorithm: int64 rank 0, delta: int64 rank 0 ->", "", RunSkip,
     kStateful},
};

}  // namespace

OpTable RandomOps() { return kOps; }

}  // namespace kiln

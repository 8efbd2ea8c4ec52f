// An op is one row in its family's table.
#pragma once

#include <cstdint>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace kiln {

class HostContext;
class OpContext;

enum OpTraits : uint16_t {
  kNoTraits = 0,
  // float16 and bfloat16 inputs reach the lowering as float32, and its results are rounded once.
  kWidensHalves = 1 << 0,
  // Worth running on another device: a product or a convolution.
  kHeavy = 1 << 1,
  // A host op whose outputs keep Tensor::is_weight.
  kPassesWeights = 1 << 2,
  // A host op that may leave outputs unset, which makes them dead. So is every node that has a dead
  // input, data or control: it is skipped.
  kRoutesDeadness = 1 << 3,
  // A host op that runs even so. Its dead inputs have no value.
  kSurvivesDeadness = 1 << 4,
  // Makes a resource that outlives the run, or has another lasting effect. A client may not repeat
  // a run of a graph that has such an op.
  kStateful = 1 << 5,
  // A host op whose inputs may be on a device, as it only moves them or hands them to Compute.
  kLeavesOnDevice = 1 << 6,
};

constexpr OpTraits operator|(OpTraits a, OpTraits b) {
  return static_cast<OpTraits>(static_cast<int>(a) | static_cast<int>(b));
}

// A lowering to the IR, or a host kernel.
struct OpBody {
  template <typename Function>
  constexpr OpBody(Function function) {  // NOLINT(google-explicit-constructor)
    if constexpr (std::is_convertible_v<Function, decltype(lower)>) {
      lower = function;
    } else {
      host = function;
    }
  }

  void (*lower)(OpContext& op) = nullptr;
  absl::Status (*host)(HostContext& op) = nullptr;
};

// For example:
//
//   {"Sum", "input: T, const reduction_indices: Tidx -> output: T",
//    "T: {numeric}; Tidx: {index} = int32; keep_dims: bool = false", LowerSum}
//
// `args` lists the inputs and outputs under TensorFlow's names. A type is a dtype, a type
// attribute, `N*T` for N values of one type, or an attribute of kind `types` for a mixed list.
// `const` marks an input whose value must be known when the op is lowered, and `shape` one whose
// elements are never read. `ref` marks a reference variable, which travels as a resource. An input
// of a host op may end in `rank 2`, `rank 1+` or `rank 0-1`.
//
// `attrs` lists the attributes that the lowering reads, with their defaults; a node's other
// attributes are ignored. A kind is one of bool, int, float, string, shape, tensor, ints, floats,
// strings, types, shapes, func and funcs; a choice such as `'SAME'|'VALID'`; or a set of dtypes in
// braces, which may name the groups any, complex, numeric, floats, ints, signed, quantized and
// index (int32 and int64). Defaults look like `false`, `-1`, `0.2`, `'NHWC'`, `[1, 1]`, `int32`,
// and `?` for an unknown shape.
//
// An op may have several rows for different dtypes. A node gets the first that it fits, trying host
// kernels before lowerings. An op whose name starts with `_` is made only by the compiler.
struct OpDef {
  const char* name;
  const char* args;
  const char* attrs;
  OpBody body;
  OpTraits traits = kNoTraits;
};

using OpTable = absl::Span<const OpDef>;

}  // namespace kiln

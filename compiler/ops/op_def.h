// An op is one row in its family's table.
#pragma once

#include <cstdint>

namespace kiln {

class OpContext;

enum OpTraits : uint8_t {
  kNoTraits = 0,
  // float16 and bfloat16 inputs reach the lowering as float32, and its results are rounded once.
  kWidensHalves = 1 << 0,
  // Worth running on another device: a product or a convolution.
  kHeavy = 1 << 1,
};

constexpr OpTraits operator|(OpTraits a, OpTraits b) {
  return static_cast<OpTraits>(static_cast<int>(a) | static_cast<int>(b));
}

// For example:
//
//   {"Sum", "input: T, const reduction_indices: Tidx -> output: T",
//    "T: {numeric}; Tidx: {index} = int32; keep_dims: bool = false", LowerSum}
//
// `args` lists the inputs and outputs under TensorFlow's names. A type is a dtype, a type
// attribute, `N*T` for N values of one type, or an attribute of kind `types` for a mixed list.
// `const` marks an input whose value must be known when the op is lowered, and `shape` one whose
// elements are never read.
//
// `attrs` lists the attributes that the lowering reads, with their defaults; a node's other
// attributes are ignored. A kind is one of bool, int, float, string, shape, tensor, ints, floats,
// strings, types and shapes; a choice such as `'SAME'|'VALID'`; or a set of dtypes in braces, which
// may name the groups any, numeric, floats, ints, signed and index (int32 and int64). Defaults look
// like `false`, `-1`, `0.2`, `'NHWC'`, `[1, 1]`, `int32`, and `?` for an unknown shape.
struct OpDef {
  const char* name;
  const char* args;
  const char* attrs;
  void (*lower)(OpContext& op);
  OpTraits traits = kNoTraits;
};

}  // namespace kiln

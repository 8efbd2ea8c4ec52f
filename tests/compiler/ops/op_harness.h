// Tests of single ops, written as text:
//
//   ExpectOp("Sum keep_dims=true", "f32[2,2] {1 2 3 4}; i32[] {1}", "f32[2,1] {3 7}");
//   ExpectRefusal("Sum", "f32[2,2]; i32[] {2}", "expected an axis");
//
// A node is its op and its attributes, each without spaces: `true`, `-1`, `0.5`, `SAME`, `int64`,
// `[1,2]`, or `?` for an unknown shape. Type attributes and list lengths follow from the inputs;
// where an op has several list arguments, or one that is empty, give their attributes too.
//
// Tensors are written as in the IR's text, and separated by semicolons. A bare type, such as
// `f32[2,3]`, holds 1, 2, 3 and so on.
#pragma once

#include <source_location>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "base/tensor.h"
#include "compiler/ir/graph.h"

namespace kiln {

// Malformed text aborts, here and below.
std::vector<Tensor> ParseTensors(absl::string_view text);

// The inputs whose values a lowering is given.
enum class Known : bool { kConstInputs, kAllInputs };

// Lowers and verifies a graph of one node.
absl::StatusOr<Graph> LowerOp(absl::string_view node, absl::Span<const Tensor> inputs,
                              Known known = Known::kConstInputs);

// Lowers the node and interprets it, or runs its host kernel with a fresh store. A handle that one
// call returns can be given to the next.
absl::StatusOr<std::vector<Tensor>> RunOp(absl::string_view node, absl::Span<const Tensor> inputs,
                                          Known known = Known::kConstInputs);

// Runs the node on fed inputs and again on constant ones, which a lowering may treat specially.
// Floats may differ by a few roundings, relative to the expected value: 4e-6 for float32, 1e-13 for
// float64, and one unit in the last place for the halves.
void ExpectOp(absl::string_view node, absl::string_view inputs, absl::string_view outputs,
              std::source_location where = std::source_location::current());

// Expects lowering or running to fail with `code`, naming the node, with `text` in the message.
void ExpectRefusal(absl::string_view node, absl::string_view inputs, absl::string_view text,
                   absl::StatusCode code = absl::StatusCode::kInvalidArgument,
                   std::source_location where = std::source_location::current());

}  // namespace kiln

// Types and the values of attributes. Errors are left in the cursor's source.
#pragma once

#include <string>
#include <vector>

#include "base/tensor.h"
#include "compiler/import/stablehlo/module.h"

namespace kiln::hlo {

Type ReadType(Cursor& text);
std::string Print(const Leaf& leaf);

// `{a = 1, b}`, or `#any.name<a = 1>`.
void ReadFields(Cursor& text, Attributes& fields);

// `1 : i64`, `true`, `[1, 2]`, `[[0, 1], [1, 1]]`, `array<i64: 1, 2>`, or a `dense<..> : type`.
std::vector<int64_t> ReadInts(Cursor& text);

// `dense<..>`, `sparse<..>` or `dense_resource<..>`. The result is a scalar if the text gives one
// value for all.
Tensor ReadElements(Cursor& text, const TensorType& type, const Attributes& resources);

}  // namespace kiln::hlo

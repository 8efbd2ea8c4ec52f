// Most of TFLite's operators are one of TensorFlow's ops, and are a row of a table.
#pragma once

#include "absl/strings/string_view.h"
#include "compiler/import/tflite/lite_call.h"

namespace kiln {

// False, with nothing done, if the operator has no row.
bool TranslateSame(LiteCall& call);

// `fields` are those of `table`, in order: "int axis", "bool reverse", "activation", or "-" to
// skip. Also finds the field of the activation, if there is one.
AttrMap ReadOptions(const FlatTable& table, absl::string_view fields, int* activation = nullptr);

}  // namespace kiln

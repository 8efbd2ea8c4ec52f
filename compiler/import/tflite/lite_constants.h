#pragma once

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "compiler/import/tflite/flat_table.h"

namespace kiln {

// A dense copy of a buffer's `bytes`. With `nibbles`, each holds two int4, which become int8.
// `sparsity` may be absent.
absl::StatusOr<Tensor> DecodeLiteConstant(const TensorType& type, absl::string_view bytes,
                                          bool nibbles, const FlatTable& sparsity);

}  // namespace kiln

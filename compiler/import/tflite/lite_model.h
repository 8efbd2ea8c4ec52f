// A TFLite model as plain data, with every index in it checked.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/attr.h"
#include "compiler/import/tflite/flat_table.h"

namespace kiln {

// A code stands for (code - zero) * scale. There is one of each, or one for each index of `axis`.
struct LiteQuantization {
  std::vector<float> scales;  // Empty if the tensor is not quantized.
  std::vector<int64_t> zeros;
  int64_t axis = 0;

  bool operator==(const LiteQuantization&) const = default;
};

struct LiteTensor {
  std::string name;
  DType dtype = DType::kInvalid;
  Dims dims;  // As it was converted.
  PartialShape declared;
  LiteQuantization quantization;
  Tensor value;  // If it is a constant.
  bool is_variable = false;
  std::string unsupported;  // What about it is, if anything.
};

inline constexpr int kNoTensor = -1;  // For an input that is left out.

struct LiteOperator {
  std::string name;  // "CONV_2D", or a custom op's own.
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<int> intermediates;
  FlatTable options;
  absl::string_view custom_options;
};

struct LiteSubgraph {
  std::vector<LiteTensor> tensors;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<LiteOperator> operators;
};

struct LiteSignature {
  using Keys = std::vector<std::pair<std::string, int>>;  // With their tensors.

  std::string name;
  int subgraph = 0;
  Keys inputs;
  Keys outputs;
};

struct LiteModel {
  std::vector<LiteSubgraph> subgraphs;    // At least one.
  std::vector<LiteSignature> signatures;  // At least one.
};

// The operators' options point into `file`. The constants are copies.
absl::StatusOr<LiteModel> ReadLiteModel(FlatFile& file);

absl::Status DamagedLiteFile();

}  // namespace kiln

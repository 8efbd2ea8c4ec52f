// All that the translation of one TFLite operator sees.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "compiler/import/graph_writer.h"
#include "compiler/import/tflite/lite_model.h"

namespace kiln {

// What a subgraph is called for.
enum class SubgraphUse : uint8_t { kCall, kCondition, kOnce };

// Errors are kept, and after one every method still returns something harmless.
class LiteCall {
 public:
  struct Context {
    GraphWriter& graph;
    const LiteSubgraph& subgraph;
    absl::FunctionRef<absl::StatusOr<Wire>(int tensor)> read;
    absl::FunctionRef<absl::StatusOr<FunctionRef>(int subgraph, SubgraphUse use)> function;
  };

  LiteCall(const LiteOperator& op, Context context) : op_(op), context_(context) {}

  const LiteOperator& op() const { return op_; }
  const FlatTable& options() const { return op_.options; }
  GraphWriter& graph() const { return context_.graph; }

  int num_inputs() const { return static_cast<int>(op_.inputs.size()); }
  bool Has(int input) const { return input < num_inputs() && op_.inputs[input] != kNoTensor; }
  const LiteTensor& InputTensor(int index);
  const LiteTensor& OutputTensor(int index = 0);
  const LiteTensor& Intermediate(int index);
  std::vector<DType> OutputDTypes() const;

  // As they are stored.
  Wire Raw(int input);
  Wires RawInputs(int first = 0);
  void OutputRaw(const Wires& values);

  // As the numbers that they stand for: float32, if they are quantized.
  Wire Real(int input) { return Dequantize(Raw(input), InputTensor(input)); }
  Wire Bias(int input);  // Which may be quantized in 32 or 64 bits.
  void OutputReal(Wire value) { OutputRaw({Quantize(value, OutputTensor())}); }

  Wire Dequantize(Wire value, const LiteTensor& tensor);
  Wire Quantize(Wire value, const LiteTensor& tensor);

  // The fused activation in that field of the options.
  std::string Activation(int field) const;
  Wire Activate(Wire value, int field);

  // It orders the next node, if the subgraph has effects.
  FunctionRef Subgraph(int index, SubgraphUse use = SubgraphUse::kCall);

  // Leaves a node that fails the runs that need it.
  void Unsupported(absl::string_view variant = "");
  void Fail(const absl::Status& error) { status_.Update(error); }
  absl::StatusOr<Wires> Finish() &&;

 private:
  const LiteTensor& TensorAt(const std::vector<int>& tensors, int index, const char* kind);

  const LiteOperator& op_;
  const Context context_;
  Wires outputs_;
  absl::Status status_;
};

// Whether its integers stand for other numbers. Those of indices may have a scale that means
// nothing.
bool IsQuantized(const LiteTensor& tensor);

// Adds the nodes of one operator.
void Translate(LiteCall& call);

// The operators that have files of their own.
void TranslateConv(LiteCall& call);
void TranslateDepthwiseConv(LiteCall& call);
void TranslateTransposeConv(LiteCall& call);
void TranslateConv3D(LiteCall& call);
void TranslateFullyConnected(LiteCall& call);
void TranslateBatchMatMul(LiteCall& call);
void TranslateResizeBilinear(LiteCall& call);
void TranslatePool(LiteCall& call);
void TranslateLstm(LiteCall& call);
void TranslateCustom(LiteCall& call);

}  // namespace kiln

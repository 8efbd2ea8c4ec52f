// UNIDIRECTIONAL_SEQUENCE_LSTM has an input for each part of each gate. Joining them folds away.
#include <algorithm>
#include <cmath>

#include "compiler/import/tflite/lite_call.h"

namespace kiln {
namespace {

// Where the input gate's part is. Those of forget, cell and output follow it.
enum Input : uint8_t { kKernel = 1, kRecurrent = 5, kPeepholes = 9, kBias = 12, kNorms = 20 };
constexpr int kProjection = 16;
constexpr int kProjectionBias = 17;
constexpr int kHidden = 18;
constexpr int kCell = 19;

// The step, least and greatest of a quantized tensor.
std::vector<float> GridOf(const LiteTensor& tensor) {
  if (!IsQuantized(tensor)) return {};
  const float step = tensor.quantization.scales[0];
  const auto zero = static_cast<float>(tensor.quantization.zeros[0]);
  const float half = std::ldexp(1.0F, 8 * SizeOf(tensor.dtype) - 1);
  return {step, (-half - zero) * step, (half - 1 - zero) * step};
}

class LstmTranslator {
 public:
  explicit LstmTranslator(LiteCall& call)
      : call_(call),
        graph_(call.graph()),
        first_gate_(call.Has(kKernel) ? 0 : 1),
        is_hybrid_(IsQuantized(call.InputTensor(kKernel + 1)) &&
                   !IsQuantized(call.InputTensor(0))) {}

  void Run() {
    const FlatTable& options = call_.options();
    if (options.Flag(5)) return call_.Unsupported("diagonal weights");
    const bool projects = call_.Has(kProjection);
    const bool peeps = call_.Has(kPeepholes + 1);
    const bool normalizes = call_.Has(kNorms + 1);
    attrs_ = {{"activation", call_.Activation(0)},
              {"cell_clip", options.Get<float>(1)},
              {"projection_clip", options.Get<float>(2)},
              {"time_major", options.Flag(3)},
              {"asymmetric", options.Flag(4)},
              {"coupled", first_gate_ == 1},
              {"Nprojection", int64_t{projects ? 1 : 0}},
              {"Npeepholes", int64_t{peeps ? 1 : 0}},
              {"Nnorms", int64_t{normalizes ? 1 : 0}}};
    Wires inputs = {call_.Real(0),
                    State(kHidden),
                    State(kCell),
                    EachGate([&](int gate) { return Weights("kernel", kKernel + gate); }),
                    EachGate([&](int gate) { return Weights("recurrent", kRecurrent + gate); }),
                    EachGate([&](int gate) { return call_.Bias(kBias + gate); }),
                    call_.Has(kProjectionBias) ? call_.Bias(kProjectionBias) : Zero()};
    if (projects) inputs.push_back(Weights("projection", kProjection));
    if (peeps) inputs.push_back(EachGate([&](int gate) { return Peephole(gate); }));
    if (normalizes) inputs.push_back(EachGate([&](int gate) { return call_.Real(kNorms + gate); }));
    if (IsQuantized(call_.InputTensor(0))) AddGrids(projects);
    call_.OutputReal(graph_.Add("_LiteLstm", inputs, attrs_));
  }

 private:
  Wire Zero() { return graph_.Scalar(DType::kF32, 0); }

  // Each run starts afresh, as TFLite's does after its variables are reset.
  Wire State(int input) {
    return call_.InputTensor(input).is_variable ? Zero() : call_.Real(input);
  }

  Wire EachGate(absl::FunctionRef<Wire(int gate)> part) {
    Wires parts;
    for (int gate = first_gate_; gate < 4; ++gate) parts.push_back(part(gate));
    parts.push_back(graph_.Scalar(DType::kI32, -1));
    return graph_.Add("ConcatV2", parts);
  }

  Wire Weights(const std::string& name, int input) {
    if (!is_hybrid_) return graph_.Transpose(call_.Real(input), {1, 0});
    const LiteTensor& tensor = call_.InputTensor(input);
    auto& scales = std::get<std::vector<float>>(
        attrs_.try_emplace(name + "_scales", std::vector<float>()).first->second);
    const std::vector<float>& own = tensor.quantization.scales;
    if (own.size() == 1 && tensor.value.has_value() && tensor.value.size() > 0 &&
        tensor.dims.size() == 2) {
      scales.insert(scales.end(), tensor.dims[0], own[0]);
    } else {
      scales.insert(scales.end(), own.begin(), own.end());
    }
    return graph_.Transpose(graph_.Add("Bitcast", {call_.Raw(input)}, {}, DType::kI8), {1, 0});
  }

  // The cell has none.
  Wire Peephole(int gate) {
    const Wire weights = call_.Real(kPeepholes + std::min(gate, 2));
    return gate == 2 ? graph_.Add("ZerosLike", {weights}) : weights;
  }

  void AddGrids(bool projects) {
    attrs_["gate_grid"] = std::vector{0x1p-12F, -8.0F, 8 - 0x1p-12F};
    attrs_["cell_grid"] = GridOf(call_.InputTensor(kCell));
    attrs_["hidden_grid"] = GridOf(projects ? call_.Intermediate(4) : call_.OutputTensor());
    attrs_["output_grid"] = GridOf(call_.OutputTensor());
  }

  LiteCall& call_;
  GraphWriter& graph_;
  const int first_gate_;
  const bool is_hybrid_;
  AttrMap attrs_;
};

}  // namespace

void TranslateLstm(LiteCall& call) { LstmTranslator(call).Run(); }

}  // namespace kiln

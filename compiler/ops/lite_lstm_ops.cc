// TFLite's LSTM over a whole sequence. Its steps are written out, and share their kernels.
#include <string>
#include <vector>

#include "compiler/ops/array_support.h"
#include "compiler/ops/lite_codes.h"
#include "compiler/ops/quantization.h"

namespace kiln {
namespace {

constexpr int64_t kMaxSteps = 1 << 14;

Value Clipped(Value x, double limit) { return limit > 0 ? Clamp(x, -limit, limit) : x; }

// The weights have the gates side by side: input, unless it is coupled to forget; forget; cell;
// output. The peepholes have a row for each of those, and zeros for the cell's.
class Lstm {
 public:
  explicit Lstm(OpContext& op)
      : op_(op),
        gates_(op.Bool("coupled") ? 3 : 4),
        cells_(op.Input(3, Rank(2)).dim(1) / gates_),
        peepholes_(op.Inputs("peepholes")),
        norms_(op.Inputs("norms")) {}

  Value Run() {
    const bool time_major = op_.Bool("time_major");
    const Value x = time_major ? op_.Input(0, Rank(3)) : MoveAxis(op_.Input(0, Rank(3)), 1, 0);
    if (x.dim(0) < 1 || x.dim(0) > kMaxSteps) {
      op_.Invalid("expected 1 to %d steps, got %d", kMaxSteps, x.dim(0));
    }
    const Value projected = Times(x, "kernel") + (norms_.empty() ? Operand(Bias()) : 0);
    h_ = BroadcastTo(op_.Input(1), {x.dim(1), op_.Input(4, Rank(2)).dim(0)});
    c_ = BroadcastTo(op_.Input(2), {x.dim(1), cells_});
    std::vector<Value> outputs;
    for (int64_t t = 0; op_.ok() && t < x.dim(0); ++t) {
      Step(IndexAxis(projected, 0, t) + Times(h_, "recurrent"));
      outputs.push_back(ExpandDims(h_, time_major ? 0 : 1));
    }
    return op_.ok() ? Concat(outputs, time_major ? 0 : 1) : x;
  }

 private:
  Value Bias() { return op_.Input(5, Rank(1)); }

  Value Times(Value x, const std::string& name) {
    const Value weights = op_.Inputs(name)[0];
    if (IsFloat(weights.dtype())) return Dot(x, weights);
    const auto [codes, scale] = QuantizeDynamically(x, {-1}, op_.Bool("asymmetric"));
    const Value sums = ByteDot(codes, {weights, op_.builder().IntScalar(DType::kI32, 0)});
    const Value scales = FloatVector(op_.builder(), op_.Get<std::vector<float>>(name + "_scales"));
    return Convert(sums, DType::kF32) * (scale * scales);
  }

  Value Activate(Value x) const {
    const std::string& activation = op_.String("activation");
    if (activation == "TANH") return Tanh(x);
    if (activation == "RELU") return Max(x, 0);
    if (activation == "RELU6") return Clamp(x, 0, 6);
    return activation == "RELU_N1_TO_1" ? Clamp(x, -1, 1) : x;
  }

  // An integer model keeps `x` on the grid that the attribute gives: its step, least and greatest.
  Value OnGrid(Value x, const char* name) const {
    const auto& grid = op_.Get<std::vector<float>>(name);
    if (grid.size() != 3) return x;
    return Clamp(RoundHalfAway(x / grid[0]) * grid[0], grid[1], grid[2]);
  }

  // `back` counts from the last gate.
  Value Gate(Value sums, int back) {
    const auto part = [&](Value all) {
      return SliceAxis(all, -1, (gates_ - back) * cells_, cells_);
    };
    Value gate = part(sums);
    if (!peepholes_.empty()) gate = gate + part(peepholes_[0]) * c_;
    if (norms_.empty()) return OnGrid(gate, "gate_grid");
    const Value centred = gate - ReduceSum(gate, {-1}, kKeepDims) / cells_;
    const Value variance = ReduceSum(centred * centred, {-1}, kKeepDims) / cells_;
    return OnGrid(centred / Sqrt(variance + 1e-8) * part(norms_[0]) + part(Bias()), "gate_grid");
  }

  void Step(Value sums) {
    const Value forget = Logistic(Gate(sums, 3));
    const Value input = gates_ == 3 ? 1 - forget : Logistic(Gate(sums, 4));
    c_ = OnGrid(forget * c_, "cell_grid") + OnGrid(input * Activate(Gate(sums, 2)), "cell_grid");
    c_ = Clipped(OnGrid(c_, "cell_grid"), op_.Float("cell_clip"));
    h_ = OnGrid(Logistic(Gate(sums, 1)) * Activate(c_), "hidden_grid");
    if (op_.Inputs("projection").empty()) return;
    h_ = Times(h_, "projection") + op_.Input(6);
    h_ = OnGrid(Clipped(h_, op_.Float("projection_clip")), "output_grid");
  }

  OpContext& op_;
  const int gates_;
  const int64_t cells_;
  const std::vector<Value> peepholes_;
  const std::vector<Value> norms_;
  Value h_;
  Value c_;
};

void LowerLstm(OpContext& op) { op.Output(0, Lstm(op).Run()); }

constexpr OpDef kOps[] = {
    {"_LiteLstm",
     "input: float32, h: float32, c: float32, kernel: T, recurrent: T, bias: float32, "
     "projection_bias: float32, projection: Nprojection*T, peepholes: Npeepholes*float32, "
     "norms: Nnorms*float32 -> output: float32",
     "T: {float32, int8}; Nprojection: int; Npeepholes: int; Nnorms: int; coupled: bool; "
     "time_major: bool; activation: 'NONE'|'RELU'|'RELU_N1_TO_1'|'RELU6'|'TANH'; "
     "cell_clip: float = 0; projection_clip: float = 0; asymmetric: bool = false; "
     "kernel_scales: floats = []; recurrent_scales: floats = []; projection_scales: floats = []; "
     "gate_grid: floats = []; cell_grid: floats = []; hidden_grid: floats = []; "
     "output_grid: floats = []",
     LowerLstm, kHeavy},
};

}  // namespace

OpTable LiteLstmOps() { return kOps; }

}  // namespace kiln

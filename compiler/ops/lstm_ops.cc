// The fused LSTM ops of TensorFlow 1's LSTMBlockCell and LSTMBlockFusedCell.
#include <algorithm>
#include <vector>

#include "compiler/ops/host_context.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

enum CellInput : uint8_t { kX, kCsPrev, kHPrev, kW, kWci, kWcf, kWco, kB, kNumCellInputs };
enum CellOutput : uint8_t { kI, kCs, kF, kO, kCi, kCo, kH };

// The gradient ops subtract these results from 1, so near 1 they must be right to the last bit.
Value Sigmoid(Value x) {
  const Value t = Exp(-Abs(x));
  return Select(x > 0, 1 - t / (1 + t), t / (1 + t));
}

Value SaturatingTanh(Value x) {
  const Value t = Exp(-2 * Abs(x));
  const Value magnitude = 1 - 2 * t / (1 + t);
  return Select(x > 1, magnitude, Select(x < -1, -magnitude, Tanh(x)));
}

void CheckCellShapes(absl::Span<const Value> in) {
  const int64_t batch = in[kX].dim(0);
  const int64_t width = in[kX].dim(1);
  const int64_t cells = in[kCsPrev].dim(1);
  const std::pair<const char*, Dims> wanted[] = {
      {"x", {batch, width}},      {"cs_prev", {batch, cells}},
      {"h_prev", {batch, cells}}, {"w", {width + cells, 4 * cells}},
      {"wci", {cells}},           {"wcf", {cells}},
      {"wco", {cells}},           {"b", {4 * cells}}};
  for (int i = 0; i < kNumCellInputs; ++i) {
    if (in[i].dims() == wanted[i].second) continue;
    in[i].builder().Fail(Invalid("expected %s to have shape %s, got %s", wanted[i].first,
                                 Print(wanted[i].second), Print(in[i].type())));
  }
}

// One step, with its results in the order of CellOutput.
std::vector<Value> Cell(const AttrReader& op, absl::Span<const Value> in) {
  CheckCellShapes(in);
  // The second version has its forget bias in `b`, and that gate before the cell's input.
  const bool v1 = op.HasAttr("forget_bias");
  const int64_t cells = in[kCsPrev].dim(1);
  const Value gates = Dot(Concat({in[kX], in[kHPrev]}, 1), in[kW]) + in[kB];
  const auto gate = [&](int index) { return SliceAxis(gates, 1, index * cells, cells); };
  const auto peep = [&](Value x, Value state, CellInput weights) {
    return op.Bool("use_peephole") ? x + state * in[weights] : x;
  };
  const Value forget = v1 ? gate(2) + double{op.Float("forget_bias")} : gate(1);
  const Value i = Sigmoid(peep(gate(0), in[kCsPrev], kWci));
  const Value f = Sigmoid(peep(forget, in[kCsPrev], kWcf));
  const Value ci = SaturatingTanh(gate(v1 ? 1 : 2));
  Value cs = i * ci + f * in[kCsPrev];
  if (const double clip = op.Float("cell_clip"); clip > 0) cs = Clamp(cs, -clip, clip);
  const Value o = Sigmoid(peep(gate(3), cs, kWco));
  const Value co = SaturatingTanh(cs);
  return {i, cs, f, o, ci, co, o * co};
}

void LowerLstmBlockCell(OpContext& op) {
  std::vector<Value> inputs(kNumCellInputs);
  for (int i = 0; i < kNumCellInputs; ++i) inputs[i] = op.Input(i);
  for (int i = 0; const Value output : Cell(op, inputs)) op.Output(i++, output);
}

absl::StatusOr<Tensor> ZeroTensor(const TensorType& type) {
  KILN_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate(type));
  std::fill_n(zeros.mutable_data(), zeros.bytes(), std::byte{0});
  return zeros;
}

// A sequence is a matrix for each step.
Tensor StepOf(const Tensor& sequence, int64_t t) {
  const Dims dims = {sequence.dims()[1], sequence.dims()[2]};
  return sequence.Part(t * NumElements(dims), dims);
}

void SetStep(Tensor& sequence, int64_t t, const Tensor& matrix) {
  std::copy_n(matrix.data(), matrix.bytes(), sequence.mutable_data() + t * matrix.bytes());
}

absl::StatusOr<int64_t> StepCount(const HostContext& op) {
  const int64_t steps = op.Input(0).IntAt(0);
  const int64_t given = op.Input(1).dims()[0];
  if (steps >= 0 && steps <= given) return steps;
  return Invalid("expected a seq_len_max of 0 to %d, got %d", given, steps);
}

// Steps from seq_len_max on give zeros.
absl::Status RunBlockLstm(HostContext& op) {
  const Tensor& x = op.Input(1);
  KILN_ASSIGN_OR_RETURN(const int64_t steps, StepCount(op));
  const Dims dims = {x.dims()[0], x.dims()[1], op.Input(2).dims()[1]};
  Tensors sequences(op.num_outputs());
  for (Tensor& sequence : sequences) {
    KILN_ASSIGN_OR_RETURN(sequence, ZeroTensor({x.dtype(), dims}));
  }
  Tensors args(op.Inputs().begin() + 1, op.Inputs().end());
  const auto cell = [&](Builder& /*builder*/, absl::Span<const Value> in) { return Cell(op, in); };
  for (int64_t t = 0; t < steps; ++t) {
    KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    args[kX] = StepOf(x, t);
    KILN_ASSIGN_OR_RETURN(const Tensors step, op.runtime().Compute({}, args, cell));
    for (size_t k = 0; k < step.size(); ++k) SetStep(sequences[k], t, step[k]);
    args[kCsPrev] = step[kCs];
    args[kHPrev] = step[kH];
  }
  return op.Outputs(sequences);
}

// The gradient ops take the cell's inputs and results, and the gradients of cs and h.
struct CellGradients {
  Value cs_prev;
  Value gates;
  Value wci;
  Value wcf;
  Value wco;
};

// As in TensorFlow, clipping does not stop the gradient.
CellGradients CellGrad(const AttrReader& op, bool v1, absl::Span<const Value> in,
                       absl::Span<const Value> out, Value cs_grad, Value h_grad) {
  CheckCellShapes(in);
  for (const Value x : {out[kI], out[kCs], out[kF], out[kO], out[kCi], out[kCo], cs_grad, h_grad}) {
    if (x.dims() == in[kCsPrev].dims()) continue;
    x.builder().Fail(Invalid("expected results and gradients of shape %s, got %s",
                             Print(in[kCsPrev].dims()), Print(x.type())));
  }
  const bool peeps = op.Bool("use_peephole");
  const auto slope = [&](CellOutput sigmoid) { return out[sigmoid] * (1 - out[sigmoid]); };
  const Value o = slope(kO) * h_grad * out[kCo];
  Value cs = (1 - out[kCo] * out[kCo]) * h_grad * out[kO] + cs_grad;
  if (peeps) cs = cs + o * in[kWco];
  const Value ci = (1 - out[kCi] * out[kCi]) * cs * out[kI];
  const Value f = slope(kF) * cs * in[kCsPrev];
  const Value i = slope(kI) * cs * out[kCi];
  const auto peephole = [&](Value x) {
    return peeps ? ReduceSum(x, {0}) : x.builder().Full(in[kWci].type(), 0);
  };
  return {peeps ? cs * out[kF] + i * in[kWci] + f * in[kWcf] : cs * out[kF],
          v1 ? Concat({i, ci, f, o}, 1) : Concat({i, f, ci, o}, 1), peephole(i * in[kCsPrev]),
          peephole(f * in[kCsPrev]), peephole(o * out[kCs])};
}

// One step back. The arguments are the cell's inputs and results, the gradients of cs and h, and
// the gradients so far of the cell's inputs. It gives the next of those.
std::vector<Value> StepBack(const HostContext& op, absl::Span<const Value> args) {
  const absl::Span<const Value> out = args.subspan(kNumCellInputs);
  const absl::Span<const Value> sums = args.last(kNumCellInputs);
  const CellGradients grad = CellGrad(op, op.node().op == "BlockLSTMGrad", args, out,
                                      out[kH + 1] + sums[kCsPrev], out[kH + 2] + sums[kHPrev]);
  const int64_t width = args[kX].dim(1);
  const Value xh = Dot(grad.gates, SwapLastAxes(args[kW]));
  return {SliceAxis(xh, 1, 0, width),
          grad.cs_prev,
          SliceAxis(xh, 1, width, args[kHPrev].dim(1)),
          sums[kW] + Dot(SwapLastAxes(Concat({args[kX], args[kHPrev]}, 1)), grad.gates),
          sums[kWci] + grad.wci,
          sums[kWcf] + grad.wcf,
          sums[kWco] + grad.wco,
          sums[kB] + ReduceSum(grad.gates, {0})};
}

absl::Status RunBlockLstmGrad(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const int64_t steps, StepCount(op));
  const absl::Span<const Tensor> inputs = op.Inputs().subspan(1, kNumCellInputs);
  const absl::Span<const Tensor> sequences = op.Inputs().subspan(1 + kNumCellInputs);
  for (const Tensor& sequence : sequences) {
    if (sequence.rank() == 3 && sequence.dims()[0] >= steps) continue;
    return Invalid("expected sequences of %d matrices, got %s", steps, Print(sequence.type()));
  }
  Tensors sums;
  for (const Tensor& input : inputs) {
    KILN_ASSIGN_OR_RETURN(sums.emplace_back(), ZeroTensor(input.type()));
  }
  Tensor x_grad = sums[kX];
  const auto formula = [&](Builder& /*builder*/, absl::Span<const Value> args) {
    return StepBack(op, args);
  };
  for (int64_t t = steps; t-- > 0;) {
    KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    Tensors args(inputs.begin(), inputs.end());
    sums[kX] = args[kX] = StepOf(inputs[kX], t);  // That sum is not read.
    if (t > 0) args[kCsPrev] = StepOf(sequences[kCs], t - 1);
    if (t > 0) args[kHPrev] = StepOf(sequences[kH], t - 1);
    for (const Tensor& sequence : sequences) args.push_back(StepOf(sequence, t));
    args.insert(args.end(), sums.begin(), sums.end());
    KILN_ASSIGN_OR_RETURN(sums, op.runtime().Compute({}, args, formula));
    SetStep(x_grad, t, sums[kX]);
  }
  sums[kX] = x_grad;
  return op.Outputs(sums);
}

constexpr char kBlockGradArgs[] =
    "seq_len_max: int64 rank 0, x: T rank 3, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, "
    "b: T, i: T, cs: T, f: T, o: T, ci: T, co: T, h: T, cs_grad: T, h_grad: T -> x_grad: T, "
    "cs_prev_grad: T, h_prev_grad: T, w_grad: T, wci_grad: T, wcf_grad: T, wco_grad: T, b_grad: T";
constexpr char kGradAttrs[] = "T: {float16, float32}; use_peephole: bool";
constexpr char kBlockArgs[] =
    "seq_len_max: int64 rank 0, x: T rank 3, cs_prev: T rank 2, h_prev: T, w: T, wci: T, wcf: T, "
    "wco: T, b: T -> i: T, cs: T, f: T, o: T, ci: T, co: T, h: T";
constexpr char kAttrs[] =
    "T: {float16, float32}; forget_bias: float = 1; cell_clip: float = 3; "
    "use_peephole: bool = false";

constexpr OpDef kOps[] = {
    {"LSTMBlockCell",
     "x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T -> "
     "i: T, cs: T, f: T, o: T, ci: T, co: T, h: T",
     kAttrs, LowerLstmBlockCell, kHeavy | kWidensHalves},
    {"BlockLSTM", kBlockArgs, kAttrs, RunBlockLstm},
    {"BlockLSTMV2", kBlockArgs,
     "T: {float16, float32}; cell_clip: float = 0; use_peephole: bool = false", RunBlockLstm},
    {"BlockLSTMGrad", kBlockGradArgs, kGradAttrs, RunBlockLstmGrad},
    {"BlockLSTMGradV2", kBlockGradArgs, kGradAttrs, RunBlockLstmGrad},
};

}  // namespace

OpTable LstmOps() { return kOps; }

}  // namespace kiln

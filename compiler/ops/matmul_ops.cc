// Matrix products.
#include "compiler/ops/einsum.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

void Multiply(OpContext& op, RankRange rank, bool transpose_a, bool transpose_b) {
  const DType dtype = IsHalf(op.OutputType(0)) ? DType::kF32 : op.OutputType(0);
  Value a = Convert(op.Input(0, rank), dtype);
  Value b = Convert(op.Input(1, rank), dtype);
  if (transpose_a) a = SwapLastAxes(a);
  if (transpose_b) b = SwapLastAxes(b);
  if (a.dim(-1) != b.dim(-2)) {
    return op.Invalid("expected equal inner dimensions, got %s and %s", Print(a.type()),
                      Print(b.type()));
  }
  op.Output(0, BatchedDot(a, b));
}

void LowerMatMul(OpContext& op) {
  Multiply(op, Rank(2), op.Bool("transpose_a"), op.Bool("transpose_b"));
}

void LowerBatchMatMulV2(OpContext& op) {
  Multiply(op, MinRank(2), op.Bool("adj_x"), op.Bool("adj_y"));
}

// The first version does not broadcast.
void LowerBatchMatMul(OpContext& op) {
  const Value x = op.Input(0, MinRank(2));
  const Value y = op.Input(1, MinRank(2));
  if (op.ok() && DimSpan(x.dims()).first(x.rank() - 2) != DimSpan(y.dims()).first(y.rank() - 2)) {
    return op.Invalid("expected equal batch dimensions, got %s and %s", Print(x.type()),
                      Print(y.type()));
  }
  LowerBatchMatMulV2(op);
}

void LowerBatchMatMulV3(OpContext& op) {
  for (const DType dtype : {op.Type("Ta"), op.Type("Tb")}) {
    if (dtype != op.Type("Tout") && SizeOf(dtype) != 1) {
      return op.Invalid("expected operands of %s or of 8-bit integers, got %s",
                        Name(op.Type("Tout")), Name(dtype));
    }
  }
  LowerBatchMatMulV2(op);
}

void LowerEinsum(OpContext& op) {
  if (op.num_inputs() == 0) return op.Invalid("expected at least one input");
  op.Output(0, Einsum(op.String("equation"), op.Inputs("inputs")));
}

constexpr OpTraits kProduct = kHeavy | kWidensHalves;

constexpr OpDef kOps[] = {
    {"MatMul", "a: T, b: T -> product: T",
     "T: {floats, index}; transpose_a: bool = false; transpose_b: bool = false", LowerMatMul,
     kProduct},
    {"SparseMatMul", "a: Ta, b: Tb -> product: float32",
     "Ta: {float32, bfloat16} = float32; Tb: {float32, bfloat16} = float32; "
     "transpose_a: bool = false; transpose_b: bool = false",
     LowerMatMul, kProduct},
    {"BatchMatMul", "x: T, y: T -> output: T",
     "T: {floats, index}; adj_x: bool = false; adj_y: bool = false", LowerBatchMatMul, kProduct},
    {"BatchMatMulV2", "x: T, y: T -> output: T",
     "T: {floats, int16, index}; adj_x: bool = false; adj_y: bool = false", LowerBatchMatMulV2,
     kProduct},
    {"BatchMatMulV3", "x: Ta, y: Tb -> output: Tout",
     "Ta: {bfloat16, float32, float64, signed, uint8}; "
     "Tb: {bfloat16, float32, float64, signed, uint8}; "
     "Tout: {bfloat16, float32, float64, int16, index}; "
     "adj_x: bool = false; adj_y: bool = false",
     LowerBatchMatMulV3, kProduct},
    {"Einsum", "inputs: N*T -> output: T", "N: int; T: {floats, index}; equation: string",
     LowerEinsum, kProduct},
};

}  // namespace

OpTable MatMulOps() { return kOps; }

}  // namespace kiln

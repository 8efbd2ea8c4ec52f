// TensorFlow's first scheme of quantization, in which a tensor travels with the floats that its
// lowest and highest codes stand for. Its kernels convert one number in float64 and a tensor in
// float32, and these follow each step by step.
#pragma once

#include "compiler/ops/op_context.h"

namespace kiln {

struct CodeRange {
  DType dtype;  // Of the codes.
  Value min;
  Value max;

  // From the scalar inputs `first` and `first` + 1.
  static CodeRange Input(OpContext& op, DType dtype, int first);
  // To the outputs `first` and `first` + 1.
  void Output(OpContext& op, int first = 1) const;

  // Of one number. The first is an int64 that may lie outside the dtype.
  Value UnclampedCodeOf(double number) const;
  Value CodeOf(double number) const;
  Value NumberOf(Value code) const;

  // Of tensors.
  Value Quantize(Value x) const;
  Value Dequantize(Value codes) const;
};

// For the int32 sums of products of two kinds of codes.
CodeRange RangeOfProducts(const CodeRange& a, const CodeRange& b);

}  // namespace kiln

// Dots and convolutions.
#include <algorithm>
#include <map>

#include "base/complex.h"
#include "compiler/import/stablehlo/call.h"
#include "compiler/import/stablehlo/literals.h"
#include "proto/xla.pb.h"

namespace kiln::hlo {
namespace {

using Axes = std::vector<int64_t>;

struct Sides {
  Axes left;
  Axes right;
};

// `[1] x [0]`, or an attribute for each side.
Sides ReadSides(Call& call, absl::string_view both, absl::string_view left,
                absl::string_view right) {
  if (!call.Has({both})) return {call.Ints({left}), call.Ints({right})};
  Cursor text = call.Text({both});
  Sides sides{.left = ReadInts(text)};
  text.Expect("x");
  sides.right = ReadInts(text);
  return sides;
}

void OutputDot(Call& call, const Sides& summed, const Sides& batch) {
  const Wire a = call.Input(0);
  const Wire b = call.Input(1);
  // Sharding knows TensorFlow's product.
  const bool is_plain = batch.left.empty() && batch.right.empty() && call.InputRank(0) >= 2 &&
                        call.InputRank(1) == 2 && summed.left == Axes{call.InputRank(0) - 1} &&
                        summed.right == Axes{0};
  if (is_plain && a.dtype == b.dtype && a.dtype == call.OutputDType() && IsFloat(a.dtype)) {
    return call.Output("BatchMatMulV2", {a, b});
  }
  proto::DotDimensionNumbers numbers;
  numbers.mutable_lhs_contracting_dimensions()->Assign(summed.left.begin(), summed.left.end());
  numbers.mutable_rhs_contracting_dimensions()->Assign(summed.right.begin(), summed.right.end());
  numbers.mutable_lhs_batch_dimensions()->Assign(batch.left.begin(), batch.left.end());
  numbers.mutable_rhs_batch_dimensions()->Assign(batch.right.begin(), batch.right.end());
  GraphWriter& graph = call.graph();
  const auto dot = [&](Wire x, Wire y, DType dtype) {
    return graph.Add("XlaDotV2", {x, y}, {{"dimension_numbers", numbers.SerializeAsString()}},
                     dtype);
  };
  const auto as = [&](const char* op, Wire x, DType dtype) {
    return graph.Add(op, {x}, {}, dtype);
  };
  const DType dtype = call.OutputDType();
  if (a.dtype == DType::kBool) {
    return call.Output("Cast",
                       {dot(as("Cast", a, DType::kU8), as("Cast", b, DType::kU8), DType::kI32)});
  }
  if (!IsComplex(dtype)) return call.Output({dot(a, b, dtype)});
  const DType part = PartDType(dtype);
  const auto term = [&](const char* left, const char* right) {
    return dot(as(left, as("Cast", a, dtype), part), as(right, as("Cast", b, dtype), part), part);
  };
  call.Output("Complex", {graph.Add("Sub", {term("Real", "Real"), term("Imag", "Imag")}),
                          graph.Add("AddV2", {term("Real", "Imag"), term("Imag", "Real")})});
}

struct Layout {
  int64_t first = -1;
  int64_t second = -1;
  Axes spatial;
};

// `[b, 0, 1, f]`, where `first` is b and `second` is f.
Layout ReadLayout(Cursor& text, absl::string_view first, absl::string_view second) {
  Layout layout;
  std::map<int64_t, int64_t> spatial;
  int64_t axis = 0;
  text.Expect("[");
  text.List("]", [&] {
    if (axis == kMaxRank) text.Expected("fewer axes");
    (text.Try(first)    ? layout.first
     : text.Try(second) ? layout.second
                        : spatial[text.Integer()]) = axis++;
  });
  for (const auto& [number, place] : spatial) layout.spatial.push_back(place);
  return layout;
}

proto::ConvolutionDimensionNumbers ReadConvolutionAxes(Cursor text) {
  if (text.Try("#")) {
    text.Word();
    text.Expect("<");
  }
  const Layout input = ReadLayout(text, "b", "f");
  text.Expect("x");
  const Layout kernel = ReadLayout(text, "i", "o");
  text.Expect("->");
  const Layout output = ReadLayout(text, "b", "f");
  proto::ConvolutionDimensionNumbers numbers;
  numbers.set_input_batch_dimension(input.first);
  numbers.set_input_feature_dimension(input.second);
  numbers.mutable_input_spatial_dimensions()->Assign(input.spatial.begin(), input.spatial.end());
  numbers.set_kernel_input_feature_dimension(kernel.first);
  numbers.set_kernel_output_feature_dimension(kernel.second);
  numbers.mutable_kernel_spatial_dimensions()->Assign(kernel.spatial.begin(), kernel.spatial.end());
  numbers.set_output_batch_dimension(output.first);
  numbers.set_output_feature_dimension(output.second);
  numbers.mutable_output_spatial_dimensions()->Assign(output.spatial.begin(), output.spatial.end());
  return numbers;
}

}  // namespace

void TranslateDot(Call& call) { OutputDot(call, {{call.InputRank(0) - 1}, {0}}, {}); }

void TranslateDotGeneral(Call& call) {
  call.Open({"dot_dimension_numbers"});
  OutputDot(call,
            ReadSides(call, "contracting_dims", "lhs_contracting_dimensions",
                      "rhs_contracting_dimensions"),
            ReadSides(call, "batching_dims", "lhs_batching_dimensions", "rhs_batching_dimensions"));
}

// The dynamic one has its padding as an operand.
void TranslateConvolution(Call& call) {
  GraphWriter& graph = call.graph();
  call.Open({"window"});
  const proto::ConvolutionDimensionNumbers numbers =
      ReadConvolutionAxes(call.Text({"dimension_numbers", "dim_numbers"}));
  const int rank = numbers.kernel_spatial_dimensions_size();
  const auto list = [&](Names names, int count, int64_t usual) {
    const Axes given = call.Ints(names);
    return graph.Ints(given.empty() ? Axes(count, usual) : given, DType::kI64);
  };
  Wire kernel = call.Input(1);
  const Axes reversal = call.Ints({"window_reversal", "reverse"});
  for (int i = 0; i < std::min<int64_t>(rank, std::ssize(reversal)); ++i) {
    if (reversal[i] != 0)
      kernel = graph.Add("ReverseV2", {kernel, graph.Ints({numbers.kernel_spatial_dimensions(i)})});
  }
  const Wire padding = call.inputs().size() > 2
                           ? graph.Add("Cast", {call.Input(2)}, {}, DType::kI64)
                           : graph.Reshape(list({"padding", "pad"}, 2 * rank, 0), {rank, 2});
  call.Output(
      "XlaConvV2",
      {call.Input(0), kernel, list({"window_strides", "stride"}, rank, 1), padding,
       list({"lhs_dilation", "lhs_dilate"}, rank, 1), list({"rhs_dilation", "rhs_dilate"}, rank, 1),
       graph.Constant(Tensor::FromInts({DType::kI64}, {call.Int({"feature_group_count"}, 1)}))},
      {{"dimension_numbers", numbers.SerializeAsString()},
       {"batch_group_count", call.Int({"batch_group_count"}, 1)}});
}

}  // namespace kiln::hlo

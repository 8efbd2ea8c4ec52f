// What each op becomes. Most are one op of TensorFlow's, or of those that we add for StableHLO.
#include <algorithm>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "compiler/import/stablehlo/call.h"
#include "compiler/import/stablehlo/literals.h"

namespace kiln::hlo {
namespace {

struct Elementwise {
  absl::string_view name;
  const char* op;
  const char* of_bools = op;
  const char* of_complex = op;
};

constexpr Elementwise kElementwise[] = {
    {"abs", "Abs", "Identity", "ComplexAbs"},
    {"acos", "Acos"},
    {"acosh", "Acosh"},
    {"add", "AddV2", "LogicalOr"},
    {"and", "BitwiseAnd", "LogicalAnd"},
    {"asin", "Asin"},
    {"asinh", "Asinh"},
    {"atan", "Atan"},
    {"atan2", "Atan2"},
    {"atanh", "Atanh"},
    {"bessel_i1e", "BesselI1e"},
    {"bitcast_convert", "Bitcast"},
    {"cbrt", "_HloCubeRoot"},
    {"ceil", "Ceil"},
    {"complex", "Complex"},
    {.name = "conj", .op = "Identity", .of_complex = "Conj"},
    {"copy", "Identity"},
    {"cosh", "Cosh"},
    {"cosine", "Cos"},
    {"count_leading_zeros", "_HloLeadingZeros"},
    {"digamma", "Digamma"},
    {.name = "divide", .op = "_HloDivide", .of_complex = "RealDiv"},
    {"dynamic_reshape", "Reshape"},
    {"erf", "Erf"},
    {"erf_inv", "Erfinv"},
    {"erfc", "Erfc"},
    {"exponential", "Exp"},
    {"exponential_minus_one", "Expm1"},
    {"floor", "Floor"},
    {.name = "imag", .op = "ZerosLike", .of_complex = "Imag"},
    {"is_finite", "IsFinite"},
    {"is_inf", "IsInf"},
    {"lgamma", "Lgamma"},
    {"log", "Log"},
    {"log_plus_one", "Log1p"},
    {"logistic", "Sigmoid"},
    {"maximum", "Maximum", "LogicalOr"},
    {"minimum", "Minimum", "LogicalAnd"},
    {"multiply", "Mul", "LogicalAnd"},
    {.name = "negate", .op = "_HloNegate", .of_complex = "Neg"},
    {"next_after", "NextAfter"},
    {"not", "Invert", "LogicalNot"},
    {"or", "BitwiseOr", "LogicalOr"},
    {"polygamma", "Polygamma"},
    {"popcnt", "_HloPopCount"},
    {.name = "power", .op = "_HloPower", .of_complex = "Pow"},
    {.name = "real", .op = "Identity", .of_complex = "Real"},
    {"remainder", "_HloRemainder"},
    {"round_nearest_afz", "_HloRoundAway"},
    {"round_nearest_even", "Round"},
    {"rsqrt", "Rsqrt"},
    {"select", "SelectV2"},
    {"shift_left", "_HloShiftLeft"},
    {"shift_right_arithmetic", "_HloShiftRightArithmetic"},
    {"shift_right_logical", "_HloShiftRightLogical"},
    {"sign", "Sign"},
    {"sine", "Sin"},
    {"sinh", "Sinh"},
    {"sqrt", "Sqrt"},
    {"square", "Square"},
    {"subtract", "Sub"},
    {"tan", "Tan"},
    {"tanh", "Tanh"},
    {"xor", "BitwiseXor", "NotEqual"},
    {"zeta", "Zeta"},
};

Wire Longs(Call& call, DimSpan values) { return call.graph().Ints(values, DType::kI64); }
Wire Long(Call& call, int64_t value) {
  return call.graph().Constant(Tensor::FromInts({DType::kI64}, {value}));
}
Wire AsLongs(Call& call, size_t input) {
  return call.graph().Add("Cast", {call.Input(input)}, {}, DType::kI64);
}

void PassOn(Call& call) { call.Output(call.inputs()); }

void TranslateTupleElement(Call& call) {
  const std::vector<int64_t> index = [&] {
    Cursor text = call.Text({"index"}, 0);
    return ReadInts(text);
  }();
  const std::vector<size_t> none;
  const std::vector<size_t>& sizes =
      call.op().operands.size() == 1 ? call.module().types[call.op().operands[0]].part_sizes : none;
  if (index.size() != 1 || index[0] < 0 || index[0] >= std::ssize(sizes))
    return call.Fail(Invalid("expected a tuple with this part"));
  const size_t first = std::accumulate(sizes.begin(), sizes.begin() + index[0], size_t{0});
  Wires part;
  for (size_t i = 0; i < sizes[index[0]]; ++i) part.push_back(call.Input(first + i));
  call.Output(part);
}

void TranslateConvert(Call& call) {
  const bool saturates = IsFloat(call.Input(0).dtype) && IsInteger(call.OutputDType());
  call.Output(saturates ? "_HloSaturatingCast" : "Cast", call.inputs());
}

void TranslateCompare(Call& call) {
  const std::string direction(call.Word({"comparison_direction"}, 0));
  if (IsComplex(call.Input(0).dtype) && (direction == "EQ" || direction == "NE")) {
    return call.Output(direction == "EQ" ? "Equal" : "NotEqual", call.inputs());
  }
  const bool has_type = call.Has({"compare_type"}) || call.op().unnamed.size() > 1;
  call.Output("_HloCompare", call.inputs(),
              {{"direction", direction},
               {"total", has_type && call.Word({"compare_type"}, 1) == "TOTALORDER"}});
}

void TranslateClamp(Call& call) {
  const bool is_bool = call.OutputDType() == DType::kBool;
  const Wire raised =
      call.graph().Add(is_bool ? "LogicalOr" : "Maximum", {call.Input(1), call.Input(0)});
  call.Output(is_bool ? "LogicalAnd" : "Minimum", {raised, call.Input(2)});
}

// `format = e5m10`
void TranslateReducePrecision(Call& call) {
  const auto bits = [&](absl::string_view name, Cursor& text) {
    if (!text.TryPrefix(name)) text.Expected("a format such as e5m10");
    return text.Integer();
  };
  if (!call.Has({"format"})) {
    return call.Output("_HloReducePrecision", call.inputs(),
                       {{"exponent_bits", call.Int({"exponent_bits"})},
                        {"mantissa_bits", call.Int({"mantissa_bits"})}});
  }
  Cursor format = call.Text({"format"});
  call.Output("_HloReducePrecision", call.inputs(),
              {{"exponent_bits", bits("e", format)}, {"mantissa_bits", bits("m", format)}});
}

// A region of scalars may hold these two only because they vanish.
void TranslateReshape(Call& call) {
  if (call.InputShape(0).dims == call.OutputDims()) return PassOn(call);
  call.Output("Reshape", {call.Input(0), Longs(call, call.OutputDims())});
}

void TranslateBroadcastInDim(Call& call) {
  const bool is_dynamic = call.inputs().size() > 1;
  if (!is_dynamic && call.OutputDims().empty()) return PassOn(call);
  call.Output("_HloBroadcast",
              {call.Input(0), is_dynamic ? call.Input(1) : Longs(call, call.OutputDims())},
              {{"axes", call.Ints({"broadcast_dimensions", "dims"})}});
}

void TranslateBroadcast(Call& call) {
  call.Output("BroadcastTo", {call.Input(0), Longs(call, call.OutputDims())});
}

void TranslateIota(Call& call) {
  call.Output("_HloIota", {call.inputs().empty() ? Longs(call, call.OutputDims()) : call.Input(0)},
              {{"axis", call.Int({"iota_dimension", "dim"})}});
}

void TranslateTranspose(Call& call) {
  call.Output("Transpose", {call.Input(0), Longs(call, call.Ints({"permutation", "dims"}))});
}

void TranslateReverse(Call& call) {
  call.Output("ReverseV2", {call.Input(0), Longs(call, call.Ints({"dimensions", "dims"}))});
}

void TranslateConcatenate(Call& call) {
  if (call.inputs().size() == 1) return PassOn(call);
  Wires inputs = call.inputs();
  inputs.push_back(Long(call, call.Int({"dimension", "dim"})));
  call.Output("ConcatV2", inputs);
}

// `[0:4:2, 1:4]`
void TranslateSlice(Call& call) {
  std::vector<int64_t> starts = call.Ints({"start_indices"});
  std::vector<int64_t> limits = call.Ints({"limit_indices"});
  std::vector<int64_t> strides = call.Ints({"strides"});
  if (!call.Has({"start_indices"})) {
    Cursor text = call.Text({"start_indices"}, 0);
    text.Expect("[");
    text.List("]", [&] {
      if (starts.size() == kMaxRank) text.Expected("fewer axes");
      starts.push_back(text.Integer());
      text.Expect(":");
      limits.push_back(text.Integer());
      strides.push_back(text.Try(":") ? text.Integer() : 1);
    });
  }
  if (starts.empty()) return PassOn(call);
  call.Output("StridedSlice",
              {call.Input(0), Longs(call, starts), Longs(call, limits), Longs(call, strides)});
}

void TranslateRealDynamicSlice(Call& call) {
  call.Output("StridedSlice",
              {call.Input(0), AsLongs(call, 1), AsLongs(call, 2), AsLongs(call, 3)});
}

void TranslateDynamicSlice(Call& call) {
  Wires inputs = call.inputs();
  inputs.push_back(Longs(call, call.Ints({"slice_sizes", "sizes"})));
  call.Output("_HloDynamicSlice", inputs);
}

void TranslateDynamicUpdateSlice(Call& call) {
  call.Output("_HloDynamicUpdateSlice", call.inputs());
}

void TranslatePad(Call& call) {
  call.Output("XlaPad",
              {call.Input(0), call.Input(1), Longs(call, call.Ints({"edge_padding_low", "low"})),
               Longs(call, call.Ints({"edge_padding_high", "high"})),
               Longs(call, call.Ints({"interior_padding", "interior"}))});
}

void TranslateDynamicPad(Call& call) {
  call.Output("XlaPad",
              {call.Input(0), call.Input(1), AsLongs(call, 2), AsLongs(call, 3), AsLongs(call, 4)});
}

void TranslateDimensionSize(Call& call) {
  const Wire shape = call.graph().Add("Shape", {call.Input(0)}, {}, call.OutputDType());
  call.Output("GatherV2", {shape, Long(call, call.Int({"dimension", "dim"})), Long(call, 0)});
}

// tf2xla also writes it where the size is that of the whole axis.
void TranslateSetDimensionSize(Call& call) {
  if (!call.HasOutputDims()) return call.Unsupported("to a size that depends on data");
  call.Output({call.Input(0)});
}

void TranslateBatchNorm(Call& call) {
  GraphWriter& graph = call.graph();
  const Wire x = call.Input(0);
  const int64_t axis = call.Int({"feature_index"});
  const auto spread = [&](Wire feature) {
    return graph.Add("_HloBroadcast", {feature, graph.Add("Shape", {x}, {}, DType::kI64)},
                     {{"axes", std::vector{axis}}});
  };
  double epsilon = 0;
  if (!absl::SimpleAtod(call.Text({"epsilon"}).Number(), &epsilon))
    call.Fail(Invalid("expected a number for epsilon"));
  if (!IsFloat(x.dtype)) return call.Fail(Invalid("expected floats, got %s", Name(x.dtype)));
  const Wire deviation =
      graph.Add("Sqrt", {graph.Add("AddV2", {call.Input(4), graph.Scalar(x.dtype, epsilon)})});
  const Wire centred = graph.Add("Sub", {x, spread(call.Input(3))});
  const Wire scale = graph.Add("RealDiv", {call.Input(1), deviation});
  call.Output("AddV2", {graph.Add("Mul", {centred, spread(scale)}), spread(call.Input(2))});
}

void TranslateFft(Call& call) {
  const absl::string_view type = call.Word({"fft_type", "type"});
  const std::vector<int64_t> lengths = call.Ints({"fft_length", "length"});
  const bool is_real = type == "RFFT" || type == "IRFFT";
  if ((!is_real && type != "FFT" && type != "IFFT") || lengths.empty() || lengths.size() > 3) {
    return call.Fail(Invalid("expected FFT, IFFT, RFFT or IRFFT, over 1 to 3 axes"));
  }
  const std::string op =
      lengths.size() == 1 ? std::string(type) : absl::StrCat(type, lengths.size(), "D");
  call.Output(op, is_real ? Wires{call.Input(0), call.graph().Ints(lengths)} : call.inputs());
}

void TranslateTopK(Call& call) {
  if (call.Has({"largest"}) && call.Word({"largest"}) == "false")
    return call.Unsupported("of the least");
  GraphWriter& graph = call.graph();
  const Wire x = call.Input(0);
  const Wire k = call.inputs().size() > 1 ? AsLongs(call, 1) : Long(call, call.Int({"k"}));
  const DType key = SizeOf(x.dtype) == 8 ? DType::kI64 : DType::kI32;
  const Wire keys =
      IsInteger(x.dtype) ? x : graph.Add(IsFloat(x.dtype) ? "_HloOrderKey" : "Cast", {x}, {}, key);
  const Wire indices = graph.AddMany("TopKV2", {keys, k}, {}, {keys.dtype, call.OutputDType(1)})[1];
  const int64_t last = call.InputRank(0) - 1;
  call.Output(
      {graph.Add("GatherV2", {x, indices, Long(call, last)}, {{"batch_dims", last}}), indices});
}

// JAX checks so that the shapes of its arguments are those that it was exported for.
void TranslateShapeAssertion(Call& call) {
  call.graph().OrderNext();
  call.Output("_HloShapeAssertion", call.inputs(),
              {{"message", std::string(call.Word({"error_message"}))}});
}

// Those of XLA's own that only mark a value, and ops that StableHLO lacks.
void TranslateCustomCall(Call& call) {
  absl::string_view target = call.Word({"call_target_name"}, 0);
  if (target == "Sharding" || target == "LayoutConstraint" || target == "annotate_device_placement")
    return PassOn(call);
  if (target == "stablehlo.dynamic_reduce_window") return TranslateDynamicReduceWindow(call);
  if (target == "stablehlo.dynamic_top_k") return TranslateTopK(call);
  if (target == "shape_assertion") return TranslateShapeAssertion(call);
  if (target == "mhlo.custom_call" || !absl::ConsumePrefix(&target, "mhlo."))
    return call.Unsupported(target);
  call.Open({"mhlo.attributes"});
  Translate(call, target);
}

struct Translation {
  absl::string_view name;
  void (*translate)(Call&);
};

constexpr Translation kTranslations[] = {
    {"after_all", PassOn},
    {"batch_norm_inference", TranslateBatchNorm},
    {"broadcast", TranslateBroadcast},
    {"broadcast_in_dim", TranslateBroadcastInDim},
    {"call", TranslateCall},
    {"case", TranslateCase},
    {"clamp", TranslateClamp},
    {"compare", TranslateCompare},
    {"composite", TranslateCall},
    {"concatenate", TranslateConcatenate},
    {"convert", TranslateConvert},
    {"convolution", TranslateConvolution},
    {"create_token", PassOn},
    {"custom_call", TranslateCustomCall},
    {"dot", TranslateDot},
    {"dot_general", TranslateDotGeneral},
    {"dynamic_broadcast_in_dim", TranslateBroadcastInDim},
    {"dynamic_conv", TranslateConvolution},
    {"dynamic_gather", TranslateGather},
    {"dynamic_iota", TranslateIota},
    {"dynamic_pad", TranslateDynamicPad},
    {"dynamic_slice", TranslateDynamicSlice},
    {"dynamic_update_slice", TranslateDynamicUpdateSlice},
    {"fft", TranslateFft},
    {"gather", TranslateGather},
    {"get_dimension_size", TranslateDimensionSize},
    {"get_tuple_element", TranslateTupleElement},
    {"if", TranslateIf},
    {"iota", TranslateIota},
    {"map", TranslateMap},
    {"optimization_barrier", PassOn},
    {"pad", TranslatePad},
    {"real_dynamic_slice", TranslateRealDynamicSlice},
    {"reduce", TranslateReduce},
    {"reduce_precision", TranslateReducePrecision},
    {"reduce_window", TranslateReduceWindow},
    {"reshape", TranslateReshape},
    {"reverse", TranslateReverse},
    {"scatter", TranslateScatter},
    {"sdy.reshard", PassOn},
    {"sdy.sharding_constraint", PassOn},
    {"select_and_scatter", TranslateSelectAndScatter},
    {"set_dimension_size", TranslateSetDimensionSize},
    {"slice", TranslateSlice},
    {"sort", TranslateSort},
    {"top_k", TranslateTopK},
    {"topk", TranslateTopK},
    {"transpose", TranslateTranspose},
    {"tuple", PassOn},
    {"while", TranslateWhile},
};

}  // namespace

void Translate(Call& call, absl::string_view name) {
  if (const auto* row = std::ranges::find(kElementwise, name, &Elementwise::name);
      row != std::end(kElementwise)) {
    const DType dtype = call.Input(0).dtype;
    return call.Output(dtype == DType::kBool ? row->of_bools
                       : IsComplex(dtype)    ? row->of_complex
                                             : row->op,
                       call.inputs());
  }
  const auto* row = std::ranges::find(kTranslations, name, &Translation::name);
  row == std::end(kTranslations) ? call.Unsupported() : row->translate(call);
}

}  // namespace kiln::hlo

// Each op family is one file that exports one table. Only the registry includes this list, so
// that a new family recompiles no other.
#pragma once

#include "compiler/ops/op_def.h"

namespace kiln {

OpTable BasicOps();
OpTable UnaryOps();
OpTable ArithmeticOps();
OpTable LogicOps();
OpTable ReductionOps();
OpTable MatMulOps();
OpTable NnOps();
OpTable NormOps();
OpTable ConvOps();
OpTable PoolOps();
OpTable ImageOps();
OpTable PointwiseGradientOps();
OpTable LinearGradientOps();
OpTable MaxPoolGradientOps();
OpTable DifferentiationOps();
OpTable ShapeOps();
OpTable AxisOps();
OpTable GeneratorOps();
OpTable SliceOps();
OpTable JoinOps();
OpTable IndexOps();
OpTable DiagonalOps();
OpTable BlockOps();
OpTable StringOps();
OpTable FormatOps();
OpTable RegexOps();
OpTable HashOps();
OpTable CrossOps();
OpTable SelectionOps();
OpTable SegmentOps();
OpTable SparseOps();
OpTable SparseMathOps();
OpTable RaggedOps();
OpTable CountingOps();
OpTable SetOps();
OpTable CtcOps();
OpTable SuppressionOps();
OpTable UnicodeOps();
OpTable DecodeOps();
OpTable ExampleOps();
OpTable SerializeOps();
OpTable FileOps();
OpTable ComplexOps();
OpTable SpecialOps();
OpTable FourierOps();
OpTable WavOps();
OpTable AudioOps();
OpTable LinalgOps();
OpTable BandedOps();
OpTable ColorOps();
OpTable GlimpseOps();
OpTable LstmOps();
OpTable ControlOps();
OpTable ListOps();
OpTable TensorArrayOps();
OpTable VariantOps();
OpTable RaggedVariantOps();
OpTable PrintOps();
OpTable VariableOps();
OpTable VariableIndexOps();
OpTable OptimizerOps();
OpTable TableOps();
OpTable RandomOps();
OpTable CheckpointOps();
OpTable FakeQuantOps();
OpTable QuantizeOps();
OpTable QuantizedNnOps();
OpTable UniformOps();
OpTable XlaOps();
OpTable TileOps();
OpTable HloOps();
OpTable HloRegionOps();
OpTable LiteOps();
OpTable LiteLstmOps();
OpTable DetectionOps();

struct OpFamily {
  const char* title;
  OpTable (*table)();
};

inline constexpr OpFamily kOpFamilies[] = {
    {"Sources, identities and assertions", BasicOps},
    {"Functions of one number", UnaryOps},
    {"Arithmetic", ArithmeticOps},
    {"Comparison, selection, logic and bits", LogicOps},
    {"Reductions and scans", ReductionOps},
    {"Matrix products", MatMulOps},
    {"Activations, softmaxes and losses", NnOps},
    {"Normalisation", NormOps},
    {"Convolution", ConvOps},
    {"Pooling and patches", PoolOps},
    {"Resizing and cropping", ImageOps},
    {"Gradients of activations and normalisations", PointwiseGradientOps},
    {"Gradients of convolutions, slices and resizes", LinearGradientOps},
    {"Gradients of max pooling and dilation", MaxPoolGradientOps},
    {"Differentiation", DifferentiationOps},
    {"Shapes", ShapeOps},
    {"Arithmetic on shapes and axes", AxisOps},
    {"Generators", GeneratorOps},
    {"Slicing and reversing", SliceOps},
    {"Joining, tiling and padding", JoinOps},
    {"Gathering, scattering and searching", IndexOps},
    {"Diagonals and bands", DiagonalOps},
    {"Space, batch and depth", BlockOps},
    {"Joining, splitting and cutting strings", StringOps},
    {"Formatting", FormatOps},
    {"Regular expressions", RegexOps},
    {"Hashes", HashOps},
    {"Feature crosses", CrossOps},
    {"Choosing, ranking and stitching", SelectionOps},
    {"Segments", SegmentOps},
    {"Rearranging sparse tensors", SparseOps},
    {"Arithmetic on sparse tensors", SparseMathOps},
    {"Ragged tensors", RaggedOps},
    {"Counting", CountingOps},
    {"Sets and edit distance", SetOps},
    {"Connectionist temporal classification", CtcOps},
    {"Non-max suppression", SuppressionOps},
    {"Unicode and case", UnicodeOps},
    {"Numbers, CSV and Base64 from strings", DecodeOps},
    {"tf.Example", ExampleOps},
    {"Serialized tensors", SerializeOps},
    {"Files and images", FileOps},
    {"Arithmetic on complex numbers", ComplexOps},
    {"Special functions, and functions of complex numbers", SpecialOps},
    {"Fourier transforms", FourierOps},
    {"WAV files", WavOps},
    {"Audio features", AudioOps},
    {"Decompositions and solvers", LinalgOps},
    {"Banded matrices", BandedOps},
    {"Colour", ColorOps},
    {"Glimpses and boxes", GlimpseOps},
    {"Fused LSTM", LstmOps},
    {"Branches, loops and calls", ControlOps},
    {"Tensor lists", ListOps},
    {"Tensor arrays and stacks", TensorArrayOps},
    {"Optionals, maps and sums of variants", VariantOps},
    {"Ragged tensors as variants", RaggedVariantOps},
    {"Printing", PrintOps},
    {"Variables", VariableOps},
    {"Parts of variables", VariableIndexOps},
    {"Optimisers", OptimizerOps},
    {"Hash tables", TableOps},
    {"Random numbers", RandomOps},
    {"Checkpoints", CheckpointOps},
    {"Fake quantization", FakeQuantOps},
    {"Quantizing by ranges", QuantizeOps},
    {"Layers quantized by ranges", QuantizedNnOps},
    {"Uniform quantization", UniformOps},
    {"XLA's products and slices", XlaOps},
    {"Sharding", TileOps},
    {"StableHLO's elementwise ops", HloOps},
    {"StableHLO's ops with regions", HloRegionOps},
    {"TFLite's layers", LiteOps},
    {"TFLite's LSTM", LiteLstmOps},
    {"TFLite's detector", DetectionOps},
};

}  // namespace kiln

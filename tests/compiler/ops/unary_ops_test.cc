// Expected values follow TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(UnaryOpsTest, SignsAndPowers) {
  ExpectOp("Abs", "i32[3] {-2 0 -2147483648}", "i32[3] {2 0 -2147483648}");
  ExpectOp("Neg", "f16[2] {1.5 -inf}", "f16[2] {-1.5 inf}");
  ExpectOp("Sign", "f32[4] {-3 0 1e-30 nan}", "f32[4] {-1 0 1 nan}");
  ExpectOp("Sign", "i8[3] {-128 0 5}", "i8[3] {-1 0 1}");
  ExpectOp("Square", "u8[2] {3 20}", "u8[2] {9 144}");
  ExpectOp("Sqrt", "f64[3] {2 0 -1}", "f64[3] {1.4142135623730951 0 nan}");
  ExpectOp("Rsqrt", "f32[4] {4 0 inf -1}", "f32[4] {0.5 inf 0 nan}");
  ExpectOp("Reciprocal", "bf16[2] {3 0}", "bf16[2] {0.33398438 inf}");
  ExpectOp("Inv", "f32[1] {-4}", "f32[1] {-0.25}");
  ExpectRefusal("Abs", "u8[1]", "attribute T");
}

TEST(UnaryOpsTest, Rounding) {
  ExpectOp("Floor", "f32[3] {-1.5 1.5 nan}", "f32[3] {-2 1 nan}");
  ExpectOp("Ceil", "f32[2] {-1.5 1.5}", "f32[2] {-1 2}");
  ExpectOp("Round", "f32[4] {0.5 1.5 2.5 -2.6}", "f32[4] {0 2 2 -3}");
  ExpectOp("Round", "i64[1] {9007199254740993}", "i64[1] {9007199254740993}");
  ExpectOp("Rint", "f64[2] {-1.5 3.5}", "f64[2] {-2 4}");
}

TEST(UnaryOpsTest, ExponentialsAndTrigonometry) {
  ExpectOp("Exp", "f32[3] {1 -inf 100}", "f32[3] {2.7182817 0 inf}");
  ExpectOp("Expm1", "f32[2] {1e-10 1}", "f32[2] {1e-10 1.7182817}");
  ExpectOp("Log", "f32[3] {2 0 -1}", "f32[3] {0.6931472 -inf nan}");
  ExpectOp("Log1p", "f32[2] {1e-10 -1}", "f32[2] {1e-10 -inf}");
  ExpectOp("Sigmoid", "f32[6] {0 2 -50 200 -inf nan}",
           "f32[6] {0.5 0.8807971 1.9287499e-22 1 0 nan}");
  ExpectOp("Erf", "f32[2] {0.5 -inf}", "f32[2] {0.5204999 -1}");
  ExpectOp("Erfc", "f32[2] {0.5 5}", "f32[2] {0.47950011 1.53746e-12}");
  ExpectOp("Sin", "f32[2] {1 inf}", "f32[2] {0.84147096 nan}");
  ExpectOp("Cos", "f64[1] {1}", "f64[1] {0.5403023058681398}");
  ExpectOp("Tan", "f32[1] {1}", "f32[1] {1.5574077}");
  ExpectOp("Asin", "f32[2] {0.5 2}", "f32[2] {0.5235988 nan}");
  ExpectOp("Acos", "f32[1] {0.5}", "f32[1] {1.0471976}");
  ExpectOp("Atan", "f32[3] {1e-20 -2 inf}", "f32[3] {1e-20 -1.1071488 1.5707964}");
}

TEST(UnaryOpsTest, HyperbolicsAreAccurateFromTinyToHuge) {
  ExpectOp("Sinh", "f32[6] {1e-20 -0.5 89 90 -inf nan}",
           "f32[6] {1e-20 -0.5210953 2.2448064e38 inf -inf nan}");
  ExpectOp("Sinh", "f64[3] {1e-200 3 -710}",
           "f64[3] {1e-200 10.017874927409903 -1.1169973830808557e308}");
  ExpectOp("Cosh", "f32[5] {0 -0.5 89 -90 nan}", "f32[5] {1 1.127626 2.2448064e38 inf nan}");
  ExpectOp("Tanh", "f32[3] {1e-20 -0.5 inf}", "f32[3] {1e-20 -0.46211714 1}");
  ExpectOp("Asinh", "f32[5] {1e-20 -0.5 1e10 -3e38 inf}",
           "f32[5] {1e-20 -0.48121184 23.718998 -89.28999 inf}");
  ExpectOp("Asinh", "f64[2] {2 1e300}", "f64[2] {1.4436354751788103 691.4686750787736}");
  ExpectOp("Acosh", "f32[6] {1 1.0001 3e38 inf 0.5 -1e30}",
           "f32[6] {0 0.014143191 89.28999 inf nan nan}");
  ExpectOp("Atanh", "f32[5] {1e-20 -0.9999 1 2 -inf}", "f32[5] {1e-20 -4.951636 inf nan nan}");
  ExpectOp("Sinh", "f16[2] {0.001 11.5}", "f16[2] {0.0010004044 49344}");
}

TEST(UnaryOpsTest, Classes) {
  ExpectOp("IsNan", "f32[3] {1 inf nan}", "bool[3] {false false true}");
  ExpectOp("IsInf", "f16[3] {1 -inf nan}", "bool[3] {false true false}");
  ExpectOp("IsFinite", "bf16[3] {3e38 -inf nan}", "bool[3] {true false false}");
}

TEST(UnaryOpsTest, Cast) {
  ExpectOp("Cast DstT=int32", "f32[3] {1.9 -1.9 0}", "i32[3] {1 -1 0}");
  ExpectOp("Cast DstT=uint8", "i32[2] {257 -1}", "u8[2] {1 255}");
  ExpectOp("Cast DstT=bool", "f32[3] {0 0.1 nan}", "bool[3] {false true true}");
  ExpectOp("Cast DstT=float64", "bool[2] {true false}", "f64[2] {1 0}");
  ExpectOp("Cast DstT=bfloat16", "f32[1] {1.99999}", "bf16[1] {2}");
  ExpectOp("Cast DstT=bfloat16 Truncate=true", "f32[3] {1.99999 -1.99999 nan}",
           "bf16[3] {1.9921875 -1.9921875 nan}");
  ExpectOp("Cast DstT=float16 Truncate=true", "f64[2] {1.99999 inf}", "f16[2] {1.9990234 inf}");
  ExpectRefusal("Cast DstT=string", "i32[1]", "between strings and numbers",
                absl::StatusCode::kUnimplemented);
}

}  // namespace
}  // namespace kiln

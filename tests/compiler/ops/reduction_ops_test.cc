// Expected values follow TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(ReductionOpsTest, ReducesTheNamedAxes) {
  ExpectOp("Sum", "f32[2,3]; i32[] {-1}", "f32[2] {6 15}");
  ExpectOp("Prod", "f32[2,3]; i32[] {-1}", "f32[2] {6 120}");
  ExpectOp("Max", "f32[2,3]; i32[] {-1}", "f32[2] {3 6}");
  ExpectOp("Min", "f32[2,3]; i32[] {-1}", "f32[2] {1 4}");
  ExpectOp("Mean", "f32[2,3]; i32[] {-1}", "f32[2] {2 5}");
  ExpectOp("EuclideanNorm", "f32[2,3]; i32[] {-1}", "f32[2] {3.7416575 8.774964}");
  ExpectOp("Sum keep_dims=true", "i32[2,2,2]; i64[2] {2 0}", "i32[1,2,1] {14 22}");
  ExpectOp("EuclideanNorm", "f32[2] {-3 4}; i32[0]", "f32[2] {3 4}");
  ExpectOp("All", "bool[2,2] {true false true true}; i32[] {0}", "bool[2] {true false}");
  ExpectOp("Any", "bool[2,2] {true false true true}; i32[] {0}", "bool[2] {true true}");
  ExpectOp("L2Loss", "f32[2,2]", "f32[] {15}");
  ExpectRefusal("Sum", "f32[2]; i32[] {1}", "expected an axis");
  ExpectRefusal("Sum", "f32[2,2]; i32[2] {1 -1}", "only once");
}

TEST(ReductionOpsTest, NothingReducesToTheIdentity) {
  ExpectOp("Sum", "f32[0]; i32[] {0}", "f32[] {0}");
  ExpectOp("Prod", "f32[0]; i32[] {0}", "f32[] {1}");
  ExpectOp("Max", "f32[0]; i32[] {0}", "f32[] {-inf}");
  ExpectOp("Min", "f32[0]; i32[] {0}", "f32[] {inf}");
  ExpectOp("Mean", "f32[0]; i32[] {0}", "f32[] {nan}");
  ExpectOp("Max", "i32[0]; i32[] {0}", "i32[] {-2147483648}");
  ExpectOp("Mean", "i32[0]; i32[] {0}", "i32[] {0}");
  ExpectOp("All", "bool[0]; i32[] {0}", "bool[] {true}");
}

TEST(ReductionOpsTest, LimitsOfTheTypes) {
  ExpectOp("Max", "f32[3] {1 nan 3}; i32[] {0}", "f32[] {nan}");
  ExpectOp("Mean", "i8[3] {-100 -100 -101}; i32[] {0}", "i8[] {-100}");
  ExpectOp("Mean", "u8[2] {255 254}; i32[] {0}", "u8[] {254}");
  ExpectOp("EuclideanNorm", "i32[2] {3 5}; i32[] {0}", "i32[] {5}");
  ExpectOp("Mean", "f16[2] {60000 60000}; i32[] {0}", "f16[] {60000}");
}

TEST(ReductionOpsTest, ArgMaxTakesTheFirstAndSkipsNan) {
  ExpectOp("ArgMax", "i32[2,4] {1 3 3 1 5 4 4 5}; i32[] {1}", "i64[2] {1 0}");
  ExpectOp("ArgMin", "i32[2,4] {1 3 3 1 5 4 4 5}; i32[] {1}", "i64[2] {0 1}");
  ExpectOp("ArgMax", "f32[3,3] {nan 1 2 nan nan nan nan -inf inf}; i32[] {-1}", "i64[3] {2 0 2}");
  ExpectOp("ArgMin", "f32[3,3] {nan 1 2 nan nan nan nan -inf inf}; i32[] {-1}", "i64[3] {1 0 1}");
  ExpectOp("ArgMax", "f32[2] {nan -inf}; i32[] {0}", "i64[] {0}");
  ExpectOp("ArgMax output_type=int32", "bool[3,1] {false true true}; i64[] {0}", "i32[1] {1}");
  ExpectRefusal("ArgMax", "f32[2,0]; i32[] {1}", "expected elements");
  ExpectRefusal("ArgMin", "f32[2]; i32[] {1}", "expected an axis");
}

TEST(ReductionOpsTest, Scans) {
  ExpectOp("Cumsum", "i32[2,3]; i32[] {1}", "i32[2,3] {1 3 6 4 9 15}");
  ExpectOp("Cumsum exclusive=true reverse=true", "i32[2,3]; i32[] {-1}", "i32[2,3] {5 3 0 11 6 0}");
  ExpectOp("Cumprod exclusive=true", "f32[3,1] {2 3 nan}; i32[] {0}", "f32[3,1] {1 2 6}");
  ExpectOp("Cumsum", "f32[0,2]; i32[] {0}", "f32[0,2]");
  ExpectOp("CumulativeLogsumexp exclusive=true", "f32[5] {-inf 1 2 1000 0}; i32[] {0}",
           "f32[5] {-inf -inf 1 2.3132617 1000}");
  ExpectRefusal("Cumsum", "f32[]; i32[] {0}", "expected an axis");
}

}  // namespace
}  // namespace kiln

#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(AxisOpsTest, BroadcastArgs) {
  ExpectOp("BroadcastArgs", "i32[3] {2 1 0}; i32[2] {5 1}", "i32[3] {2 5 0}");
  ExpectOp("BroadcastArgs", "i64[0]; i64[1] {4}", "i64[1] {4}");
  ExpectRefusal("BroadcastArgs", "i32[1] {2}; i32[2] {1 3}", "got [2] and [1, 3]");
}

TEST(AxisOpsTest, BroadcastGradientArgs) {
  ExpectOp("BroadcastGradientArgs", "i32[3] {2 1 1}; i32[2] {5 1}", "i32[2] {1 2}; i32[2] {0 2}");
  ExpectOp("BroadcastGradientArgs", "i32[2] {2 1}; i32[2] {2 1}", "i32[0]; i32[0]");
  ExpectRefusal("BroadcastGradientArgs", "i32[1] {2}; i32[1] {3}", "broadcast together");
}

TEST(AxisOpsTest, InvertPermutation) {
  ExpectOp("InvertPermutation", "i32[4] {3 0 1 2}", "i32[4] {1 2 3 0}");
  ExpectOp("InvertPermutation", "i32[0]", "i32[0]");
  ExpectRefusal("InvertPermutation", "i32[2] {0 2}", "in [0, 2), got 2");
  ExpectRefusal("InvertPermutation", "i32[2] {1 1}", "a permutation, got [1, 1]");
}

TEST(AxisOpsTest, UnravelIndex) {
  ExpectOp("UnravelIndex", "i32[3] {2 5 7}; i32[2] {3 3}", "i32[2,3] {0 1 2 2 2 1}");
  ExpectOp("UnravelIndex", "i64[] {23}; i64[3] {2 3 4}", "i64[3] {1 2 3}");
  ExpectRefusal("UnravelIndex", "i32[2] {1 9}; i32[2] {3 3}", "in [0, 9), got 9");
  ExpectRefusal("UnravelIndex", "i32[2] {-1 1}; i32[2] {3 3}", "got -1");
  ExpectRefusal("UnravelIndex", "i32[] {0}; i32[2] {3 0}", "positive dims");
  ExpectRefusal("UnravelIndex", "i32[] {0}; i32[2] {65537 65537}", "product fits");
}

TEST(AxisOpsTest, ConcatOffset) {
  ExpectOp("ConcatOffset", "i32[] {-1}; i32[2] {2 3}; i32[2] {2 4}; i32[2] {2 1}",
           "i32[2] {0 0}; i32[2] {0 3}; i32[2] {0 7}");
  ExpectRefusal("ConcatOffset", "i32[] {0}; i32[2] {2 3}; i32[2] {2 4}", "differ only on axis 0");
  ExpectRefusal("ConcatOffset", "i32[] {1}; i32[1]; i32[1]", "an axis in [-1, 1), got 1");
  ExpectRefusal("ConcatOffset", "i32[] {0}; i32[1]; i32[2]", "one rank");
}

TEST(AxisOpsTest, DataFormats) {
  ExpectOp("DataFormatDimMap", "i32[5] {0 1 2 3 -1}", "i32[5] {0 2 3 1 1}");
  ExpectOp("DataFormatVecPermute", "i32[4]", "i32[4] {1 4 2 3}");
  ExpectOp("DataFormatVecPermute dst_format=NCWH", "i32[2,2]", "i32[2,2] {3 4 1 2}");
  ExpectOp("DataFormatVecPermute src_format=NDHWC dst_format=NWHDC", "i32[3]", "i32[3] {3 2 1}");
  ExpectRefusal("DataFormatVecPermute", "i32[3]", "per axis");
  ExpectRefusal("DataFormatDimMap dst_format=NCHH", "i32[]", "distinct letters");
}

}  // namespace
}  // namespace kiln

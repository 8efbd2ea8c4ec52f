#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(GeneratorOpsTest, Fills) {
  ExpectOp("Fill", R"(i32[1] {2}; string[] {"a"})", R"(string[2] {"a" "a"})");
  ExpectOp("Fill", "i64[0]; f32[] {7}", "f32[] {7}");
  ExpectRefusal("Fill", "i32[1] {-1}; f32[]", "negative extent");
  ExpectRefusal("Fill", "i64[2] {4294967296 4294967296}; f32[]", "too many elements");
  ExpectOp("Empty dtype=int32", "i32[1] {2}", "i32[2] {0 0}");
  ExpectOp("ZerosLike", R"(string[1] {"a"})", R"(string[1] {""})");
  ExpectOp("OnesLike", "bool[2] {false true}", "bool[2] {true true}");
}

TEST(GeneratorOpsTest, Range) {
  ExpectOp("Range", "i32[] {7}; i32[] {0}; i32[] {-3}", "i32[3] {7 4 1}");
  ExpectOp("Range", "i32[] {2}; i32[] {2}; i32[] {1}", "i32[0]");
  ExpectOp("Range", "i32[] {-2147483648}; i32[] {2147483647}; i32[] {2147483647}",
           "i32[3] {-2147483648 -1 2147483646}");
  // In float64 the quotient of these float32 values is just over 3.
  ExpectOp("Range", "f32[] {0}; f32[] {0.3}; f32[] {0.1}", "f32[3] {0 0.1 0.2}");
  ExpectRefusal("Range", "i32[] {0}; i32[] {3}; i32[] {0}", "from 0 to 3");
  ExpectRefusal("Range", "f32[] {0}; f32[] {3}; f32[] {-1}", "got -1");
  ExpectRefusal("Range", "f32[] {0}; f32[] {inf}; f32[] {1}", "from 0 to inf");
  ExpectRefusal("Range", "f32[] {nan}; f32[] {1}; f32[] {1}", "from nan");
  ExpectRefusal("Range", "i32[0]; i32[]; i32[]", "i32[0]");
}

TEST(GeneratorOpsTest, LinSpace) {
  ExpectOp("LinSpace", "f32[] {1}; f32[] {2}; i32[] {3}", "f32[3] {1 1.5 2}");
  ExpectOp("LinSpace", "f32[] {1}; f32[] {2}; i32[] {1}", "f32[1] {1}");
  ExpectRefusal("LinSpace", "f32[]; f32[]; i32[] {0}", "positive num");
}

TEST(GeneratorOpsTest, OneHot) {
  ExpectOp("OneHot", "i32[3] {1 -1 2}; i32[] {2}; f32[] {5}; f32[] {0}", "f32[3,2] {0 5 0 0 0 0}");
  ExpectOp("OneHot axis=0", "u8[2] {2 0}; i32[] {3}; i32[] {1}; i32[] {0}",
           "i32[3,2] {0 1 0 0 1 0}");
  ExpectRefusal("OneHot axis=-2", "i32[2]; i32[]; f32[]; f32[]", "axis in [-1, 1]");
  ExpectRefusal("OneHot", "i32[2]; i32[] {-1}; f32[]; f32[]", "non-negative depth");
}

TEST(GeneratorOpsTest, OneHotDepthMayExceedTheIndexType) {
  const auto hot = RunOp("OneHot", ParseTensors("u8[] {3}; i32[] {300}; i32[] {1}; i32[] {0}"));
  ASSERT_TRUE(hot.ok()) << hot.status();
  EXPECT_EQ(hot->front().IntAt(3), 1);
  EXPECT_EQ(hot->front().IntAt(3 + 256), 0);
}

}  // namespace
}  // namespace kiln

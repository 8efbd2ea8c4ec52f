#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(JoinOpsTest, PackAndConcat) {
  ExpectOp("Pack axis=-1", "f32[2]; f32[2] {8 9}", "f32[2,2] {1 8 2 9}");
  ExpectOp("Pack", R"(string[] {"a"}; string[] {"b"})", R"(string[2] {"a" "b"})");
  ExpectRefusal("Pack", "f32[2]; f32[3]", "one shape");
  ExpectOp("ConcatV2", "f32[2,1]; f32[2,0]; f32[2,2]; i32[] {-1}", "f32[2,3] {1 1 2 2 3 4}");
  ExpectOp("Concat", "i32[] {0}; f32[1]; f32[2]", "f32[3] {1 1 2}");
  ExpectRefusal("ConcatV2", "f32[2,1]; f32[3,1]; i32[] {1}", "differ only on axis 1");
  ExpectRefusal("ConcatV2", "f32[]; f32[]; i32[] {0}", "with an axis 0");
}

TEST(JoinOpsTest, Tile) {
  ExpectOp("Tile", "f32[1,2]; i32[2] {2 2}", "f32[2,4] {1 2 1 2 1 2 1 2}");
  ExpectOp("Tile", "f32[2,2]; i32[2] {0 1}", "f32[0,2]");
  ExpectRefusal("Tile", "f32[2]; i32[1] {-1}", "non-negative");
  ExpectRefusal("Tile", "f32[2]; i32[2]", "a multiple per axis");
  ExpectRefusal("Tile", "f32[4]; i64[1] {4611686018427387904}", "too many elements");
}

TEST(JoinOpsTest, Pads) {
  ExpectOp("Pad", "f32[1,2]; i32[2,2] {1 0 0 1}", "f32[2,3] {0 0 0 1 2 0}");
  ExpectOp("Pad", R"(string[1] {"a"}; i32[1,2] {1 0})", R"(string[2] {"" "a"})");
  ExpectOp("PadV2", "f32[0]; i32[1,2] {1 1}; f32[] {7}", "f32[2] {7 7}");
  ExpectRefusal("Pad", "f32[2]; i32[1,2] {-1 0}", "non-negative");
  ExpectRefusal("Pad", "f32[2]; i32[2]", "a [1,2] matrix");
  ExpectRefusal("Pad", "f32[2]; i64[1,2] {9223372036854775807 1}", "cannot pad");
  ExpectOp("MirrorPad mode=REFLECT", "f32[3]; i32[1,2] {2 1}", "f32[6] {3 2 1 2 3 2}");
  ExpectOp("MirrorPad mode=SYMMETRIC", "f32[1,2]; i32[2,2] {1 0 0 2}",
           "f32[2,4] {1 2 2 1 1 2 2 1}");
  ExpectRefusal("MirrorPad mode=REFLECT", "f32[3]; i32[1,2] {3 0}", "at most 2");
}

TEST(JoinOpsTest, ParallelConcat) {
  ExpectOp("ParallelConcat shape=[2,2]", "f32[1,2]; f32[1,2]", "f32[2,2] {1 2 1 2}");
  ExpectRefusal("ParallelConcat shape=[3]", "f32[1]; f32[2]", "each row");
}

TEST(JoinOpsTest, Roll) {
  ExpectOp("Roll", "f32[4]; i32[] {-5}; i32[] {0}", "f32[4] {2 3 4 1}");
  ExpectOp("Roll", "f32[2,3]; i32[3] {1 1 1}; i32[3] {1 0 -1}", "f32[2,3] {5 6 4 2 3 1}");
  ExpectOp("Roll", "f32[0]; i32[] {1}; i32[] {0}", "f32[0]");
  ExpectRefusal("Roll", "f32[4]; i32[2]; i32[1] {0}", "a shift per axis");
}

}  // namespace
}  // namespace kiln

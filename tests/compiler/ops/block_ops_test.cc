#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(BlockOpsTest, SpaceToBatch) {
  ExpectOp("SpaceToBatch block_size=2", "f32[1,2,4,1]; i32[2,2] {0 0 0 0}",
           "f32[4,1,2,1] {1 3 2 4 5 7 6 8}");
  ExpectOp("SpaceToBatchND", "f32[2,3]; i32[1] {2}; i32[1,2] {1 0}", "f32[4,2] {0 2 0 5 1 3 4 6}");
  ExpectOp("SpaceToBatchND", "f32[2]; i32[0]; i32[0,2]", "f32[2]");
  ExpectRefusal("SpaceToBatchND", "f32[1,3]; i32[1] {2}; i32[1,2] {0 0}", "divides into blocks");
  ExpectRefusal("SpaceToBatchND", "f32[1,3]; i32[1] {0}; i32[1,2] {0 0}", "a positive block");
  ExpectRefusal("SpaceToBatchND", "f32[4,0]; i64[1] {4611686018427387904}; i32[1,2] {0 0}",
                "too many elements");
}

TEST(BlockOpsTest, BatchToSpace) {
  ExpectOp("BatchToSpace block_size=2", "f32[4,1,2,1] {1 3 2 4 5 7 6 8}; i32[2,2] {0 0 0 0}",
           "f32[1,2,4,1]");
  ExpectOp("BatchToSpaceND", "f32[4,2] {0 2 0 5 1 3 4 6}; i32[1] {2}; i32[1,2] {1 0}", "f32[2,3]");
  ExpectRefusal("BatchToSpaceND", "f32[3,1]; i32[1] {2}; i32[1,2] {0 0}", "a batch that divides");
  ExpectRefusal("BatchToSpaceND", "f32[2,1]; i32[1] {2}; i32[1,2] {2 1}", "crops that fit");
}

TEST(BlockOpsTest, Depth) {
  ExpectOp("SpaceToDepth block_size=2", "f32[1,2,4,1]", "f32[1,1,2,4] {1 2 5 6 3 4 7 8}");
  ExpectOp("DepthToSpace block_size=2", "f32[1,1,2,4] {1 2 5 6 3 4 7 8}", "f32[1,2,4,1]");
  ExpectOp("DepthToSpace block_size=2 data_format=NCHW", "f32[1,8,1,1]",
           "f32[1,2,2,2] {1 3 5 7 2 4 6 8}");
  ExpectOp("SpaceToDepth block_size=2 data_format=NCHW", "f32[1,2,2,2] {1 3 5 7 2 4 6 8}",
           "f32[1,8,1,1]");
  ExpectRefusal("SpaceToDepth block_size=2", "f32[1,2,3,1]", "that 2 divides");
  ExpectRefusal("DepthToSpace block_size=4294967296", "f32[1,1,1,4]", "squared divides");
  ExpectRefusal("DepthToSpace block_size=1", "f32[1,1,1,4]", "at least 2");
}

}  // namespace
}  // namespace kiln

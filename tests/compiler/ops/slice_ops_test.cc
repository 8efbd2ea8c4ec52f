#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(SliceOpsTest, Slice) {
  ExpectOp("Slice", "f32[2,3]; i32[2] {1 1}; i32[2] {1 -1}", "f32[1,2] {5 6}");
  ExpectOp("Slice", "f32[2]; i32[1] {2}; i32[1] {0}", "f32[0]");
  ExpectRefusal("Slice", "f32[2]; i32[1] {3}; i32[1] {0}", "a box inside f32[2]");
  ExpectRefusal("Slice", "f32[2]; i32[1] {-1}; i32[1] {-1}", "a box inside");
  ExpectRefusal("Slice", "f32[2]; i64[1] {1}; i64[1] {9223372036854775807}", "a box inside");
}

TEST(SliceOpsTest, StridedSliceRanges) {
  ExpectOp("StridedSlice", "f32[6]; i32[1] {-5}; i32[1] {99}; i32[1] {2}", "f32[3] {2 4 6}");
  ExpectOp("StridedSlice begin_mask=1 end_mask=1", "f32[5]; i32[1]; i32[1]; i32[1] {-2}",
           "f32[3] {5 3 1}");
  ExpectOp("StridedSlice", "f32[5]; i32[1] {3}; i32[1] {1}; i32[1] {1}", "f32[0]");
  ExpectOp("StridedSlice", "f32[0]; i32[1] {0}; i32[1] {-9}; i32[1] {-1}", "f32[0]");
  ExpectOp("StridedSlice end_mask=1",
           "f32[3]; i64[1] {9223372036854775807}; i64[1]; i64[1] {-9223372036854775808}",
           "f32[1] {3}");
  ExpectRefusal("StridedSlice", "f32[2]; i32[1]; i32[1]; i32[1] {0}", "no zero stride");
  ExpectRefusal("StridedSlice", "f32[2]; i32[1]; i32[2]; i32[1]", "one length");
}

TEST(SliceOpsTest, StridedSliceMasks) {
  // x[None, ..., -1]
  ExpectOp("StridedSlice new_axis_mask=1 ellipsis_mask=2 shrink_axis_mask=4",
           "f32[2,1,3]; i32[3] {0 0 -1}; i32[3] {0 0 0}; i32[3] {1 1 1}", "f32[1,2,1] {3 6}");
  ExpectOp("StridedSlice shrink_axis_mask=1", "f32[2,2]; i32[1] {1}; i32[1]; i32[1]",
           "f32[2] {3 4}");
  ExpectRefusal("StridedSlice shrink_axis_mask=1", "f32[2]; i32[1] {2}; i32[1]; i32[1]",
                "an index in [-2, 2)");
  ExpectRefusal("StridedSlice ellipsis_mask=3", "f32[2]; i32[2]; i32[2]; i32[2]", "one ellipsis");
  ExpectRefusal("StridedSlice", "f32[2]; i32[2]; i32[2]; i32[2]", "one index per axis");
}

TEST(SliceOpsTest, TensorStridedSliceUpdate) {
  ExpectOp("TensorStridedSliceUpdate end_mask=1",
           "f32[5]; i32[1] {3}; i32[1]; i32[1] {-2}; f32[2] {8 9}", "f32[5] {1 9 3 8 5}");
  ExpectOp("TensorStridedSliceUpdate shrink_axis_mask=1",
           "f32[2,2]; i32[1] {1}; i32[1]; i32[1]; f32[1,1] {0}", "f32[2,2] {1 2 0 0}");
  ExpectRefusal("TensorStridedSliceUpdate", "f32[5]; i32[1] {0}; i32[1] {2}; i32[1]; f32[3]",
                "stretches to [2]");
}

TEST(SliceOpsTest, Splits) {
  ExpectOp("Split num_split=2", "i32[] {-1}; f32[2,2]", "f32[2,1] {1 3}; f32[2,1] {2 4}");
  ExpectRefusal("Split num_split=2", "i32[] {0}; f32[3]", "divides axis 0");
  ExpectRefusal("Split num_split=0", "i32[] {0}; f32[3]", "divides axis 0");
  ExpectOp("SplitV num_split=3", "f32[3]; i64[3] {1 -1 0}; i32[] {0}",
           "f32[1] {1}; f32[2] {2 3}; f32[0]");
  ExpectRefusal("SplitV num_split=2", "f32[3]; i64[2] {1 1}; i32[] {0}", "add up");
  ExpectRefusal("SplitV num_split=2", "f32[3]; i64[2] {-1 -1}; i32[] {0}", "add up");
  ExpectRefusal("SplitV num_split=2", "f32[3]; i64[2] {4 -1}; i32[] {0}", "add up");
  ExpectOp("Unpack num=2 axis=1", "f32[2,2]", "f32[2] {1 3}; f32[2] {2 4}");
  ExpectRefusal("Unpack num=3", "f32[2]", "extent 3");
}

TEST(SliceOpsTest, Reversals) {
  ExpectOp("Reverse", "f32[2,2]; bool[2] {true false}", "f32[2,2] {3 4 1 2}");
  ExpectOp("ReverseV2", "f32[2,2]; i32[2] {-1 0}", "f32[2,2] {4 3 2 1}");
  ExpectOp("ReverseV2", "f32[0]; i32[1] {0}", "f32[0]");
  ExpectRefusal("ReverseV2", "f32[2]; i32[2] {0 -1}", "distinct axes");
  ExpectOp("ReverseSequence seq_dim=1", "f32[2,3]; i64[2] {2 0}", "f32[2,3] {2 1 3 4 5 6}");
  ExpectOp("ReverseSequence seq_dim=0 batch_dim=2", "f32[3,1,2]; i32[2] {3 2}",
           "f32[3,1,2] {5 4 3 2 1 6}");
  ExpectRefusal("ReverseSequence seq_dim=1", "f32[1,3]; i32[1] {4}", "in [0, 4), got 4");
  ExpectRefusal("ReverseSequence seq_dim=0", "f32[1,3]; i32[1]", "two axes");
}

}  // namespace
}  // namespace kiln

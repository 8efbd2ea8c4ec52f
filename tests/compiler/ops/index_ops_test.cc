#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(IndexOpsTest, Gather) {
  ExpectOp("Gather", R"(string[2] {"a" "b"}; i32[1,2] {1 1})", R"(string[1,2] {"b" "b"})");
  ExpectOp("GatherV2", "f32[2,3]; i64[2] {2 0}; i32[] {-1}", "f32[2,2] {3 1 6 4}");
  ExpectOp("GatherV2", "f32[2,3]; i32[] {1}; i32[] {1}", "f32[2] {2 5}");
  ExpectOp("GatherV2", "f32[2,0]; i32[1] {5}; i32[] {0}", "f32[1,0]");
  ExpectRefusal("Gather", "f32[3]; i32[2] {1 3}", "indices in [0, 3), got 3");
  ExpectRefusal("Gather", "f32[3]; i64[3] {2 -1 0}", "got -1");
  ExpectRefusal("Gather", "f32[0]; i32[] {0}", "in [0, 0), got 0");
}

TEST(IndexOpsTest, GatherWithBatchAxes) {
  ExpectOp("GatherV2 batch_dims=1", "f32[2,3]; i32[2] {2 0}; i32[] {1}", "f32[2] {3 4}");
  ExpectOp("GatherV2 batch_dims=-1", "f32[2,2,3]; i32[2,2] {2 0 1 1}; i32[] {2}",
           "f32[2,2,2] {3 1 6 4 8 8 11 11}");
  ExpectRefusal("GatherV2 batch_dims=1", "f32[2,3]; i32[2,1]; i32[] {0}", "batch_dims");
  ExpectRefusal("GatherV2 batch_dims=1", "f32[2,3]; i32[1,1]; i32[] {1}", "batch_dims");
}

TEST(IndexOpsTest, GatherNd) {
  ExpectOp("GatherNd", "f32[2,3]; i32[2,2] {1 2 0 1}", "f32[2] {6 2}");
  ExpectOp("GatherNd", "f32[2,2]; i32[1] {1}", "f32[2] {3 4}");
  ExpectOp("GatherNd", "f32[2]; i32[2,0]", "f32[2,2] {1 2 1 2}");
  ExpectOp("GatherNd bad_indices_policy=IGNORE", "f32[2,2]; i32[2,1] {2 1}", "f32[2,2] {0 0 3 4}");
  ExpectRefusal("GatherNd", "f32[2,3]; i32[1,2] {0 3}", "axis 1 in [0, 3), got 3");
  ExpectRefusal("GatherNd", "f32[2]; i32[1,2]", "one index per axis");
}

TEST(IndexOpsTest, ScatterNd) {
  ExpectOp("ScatterNd", "i32[3,1] {2 0 2}; f32[3]; i32[1] {4}", "f32[4] {2 0 4 0}");
  ExpectOp("ScatterNd", "i32[2,1] {1 1}; bool[2] {true false}; i32[1] {2}", "bool[2] {false true}");
  ExpectOp("ScatterNd", "i32[0,1]; f32[0]; i32[1] {1}", "f32[1] {0}");
  ExpectRefusal("ScatterNd", "i32[1,1] {4}; f32[1]; i32[1] {4}", "in [0, 4), got 4");
  ExpectRefusal("ScatterNd", "i32[1,1]; f32[1]; i32[2] {4 2}", "updates of shape [1,2]");
  ExpectRefusal("ScatterNd", "i32[4,0]; f32[4,0]; i32[1] {0}", "a list of index tuples");
}

TEST(IndexOpsTest, TensorScatter) {
  const char* const inputs = "f32[3] {5 5 5}; i32[3,1] {0 2 0}; f32[3] {7 1 2}";
  ExpectOp("TensorScatterUpdate", inputs, "f32[3] {2 5 1}");
  ExpectOp("TensorScatterAdd", inputs, "f32[3] {14 5 6}");
  ExpectOp("ScatterNdNonAliasingAdd", inputs, "f32[3] {14 5 6}");
  ExpectOp("TensorScatterSub", inputs, "f32[3] {-4 5 4}");
  ExpectOp("TensorScatterMax", inputs, "f32[3] {7 5 5}");
  ExpectOp("TensorScatterMin", inputs, "f32[3] {2 5 1}");
  ExpectOp("TensorScatterMax", "f32[2] {nan 2}; i32[2,1] {0 1}; f32[2] {3 nan}", "f32[2] {nan 2}");
  ExpectOp("TensorScatterUpdate bad_indices_policy=IGNORE",
           "f32[2,2]; i32[3,2] {0 2 1 0 -1 0}; f32[3] {7 8 9}", "f32[2,2] {1 2 8 4}");
}

TEST(IndexOpsTest, Searches) {
  const char* const inputs = "f32[2,4] {1 3 3 5 0 0 0 9}; f32[2,3] {3 0 6 0 9 nan}";
  ExpectOp("LowerBound", inputs, "i32[2,3] {1 0 4 0 3 0}");
  ExpectOp("UpperBound out_type=int64", inputs, "i64[2,3] {3 0 4 3 4 4}");
  ExpectOp("UpperBound", "f32[1,0]; f32[1,1]", "i32[1,1] {0}");
  ExpectRefusal("LowerBound", "f32[2,1]; f32[1,1]", "equal numbers of rows");
}

TEST(IndexOpsTest, Bucketize) {
  ExpectOp("Bucketize boundaries=[0,1.5]", "f32[4] {-1 0 2 nan}", "i32[4] {0 1 2 2}");
  ExpectOp("Bucketize boundaries=[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17]", "i64[4] {0 1 9 99}",
           "i32[4] {0 1 9 17}");
  ExpectRefusal("Bucketize boundaries=[1,0]", "f32[1]", "sorted");
}

}  // namespace
}  // namespace kiln

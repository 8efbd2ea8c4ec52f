// Expected values follow TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(NormOpsTest, BatchNormInference) {
  ExpectOp("FusedBatchNorm is_training=false epsilon=1",
           "f32[1,1,2,2]; f32[2] {2 6}; f32[2] {1 0}; f32[2]; f32[2] {3 8}",
           "f32[1,1,2,2] {1 0 3 4}; f32[2] {1 2}; f32[2] {3 8}; f32[2] {1 2}; f32[2] {3 8}");
  ExpectOp("FusedBatchNormV2 is_training=false data_format=NCHW",
           "f16[1,2,1,2]; f32[2]; f32[2]; f32[2]; f32[2]",
           "f16[1,2,1,2] {1 2 3.4140625 4.828125}; f32[2] {1 2}; f32[2] {1 2}; f32[2] {1 2}; "
           "f32[2] {1 2}");
  ExpectOp("BatchNormWithGlobalNormalization variance_epsilon=1 scale_after_normalization=true",
           "f32[1,1,2,1]; f32[1]; f32[1] {3}; f32[1] {5}; f32[1] {4}", "f32[1,1,2,1] {5 7}");
  ExpectOp("BatchNormWithGlobalNormalization variance_epsilon=1 scale_after_normalization=false",
           "f32[1,1,2,1]; f32[1]; f32[1] {3}; f32[1] {5}; f32[1] {4}", "f32[1,1,2,1] {5 5.5}");
  ExpectRefusal("FusedBatchNormV3 is_training=false",
                "f32[1,1,1,2]; f32[2]; f32[2]; f32[0]; f32[0]", "each of 2 channels");
  ExpectRefusal("FusedBatchNormV3", "f32[1,2]; f32[2]; f32[2]; f32[2]; f32[2]", "rank 4 to 5");
}

TEST(NormOpsTest, BatchNormTraining) {
  ExpectOp("FusedBatchNormV3", "f32[2,1,1,2] {1 2 5 4}; f32[2]; f32[2] {5 5}; f32[0]; f32[0]",
           "f32[2,1,1,2] {4.0000124 3.0001 5.9999876 6.9999}; f32[2] {3 3}; f32[2] {8 2}; f32[2]"
           " {3 3}; f32[2] {4 1}; f32[] {0}");
  ExpectOp("FusedBatchNormV3 exponential_avg_factor=0.25 data_format=NCDHW",
           "f32[1,1,1,1,2] {1 5}; f32[1]; f32[1] {5}; f32[1] {7}; f32[1] {4}",
           "f32[1,1,1,1,2] {4.0000124 5.9999876}; f32[1] {6}; f32[1] {5}; f32[1] {3}; f32[1] "
           "{4}; f32[] {0}");
  ExpectOp("FusedBatchNorm", "f32[0,1,1,1]; f32[1]; f32[1]; f32[0]; f32[0]",
           "f32[0,1,1,1]; f32[1] {nan}; f32[1] {nan}; f32[1] {nan}; f32[1] {nan}");
}

TEST(NormOpsTest, Lrn) {
  ExpectOp("LRN", "f32[1,1,1,3]", "f32[1,1,1,3] {0.2581989 0.5163978 0.7745967}");
  ExpectOp("LRN depth_radius=1 beta=0.75 alpha=0.5 bias=2", "f32[1,1,1,4]",
           "f32[1,1,1,4] {0.32366118 0.38490018 0.36644453 0.53831196}");
  ExpectOp("LRN depth_radius=0 beta=1", "f32[1,1,1,2]", "f32[1,1,1,2] {0.5 0.4}");
  ExpectOp("LRN depth_radius=1000000 beta=0.3", "f32[1,1,1,2]",
           "f32[1,1,1,2] {0.58419067 1.1683813}");
  ExpectRefusal("LRN depth_radius=-1", "f32[1,1,1,2]", "depth_radius");
}

}  // namespace
}  // namespace kiln

// Expected values follow TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(NnOpsTest, Activations) {
  ExpectOp("Relu", "f32[4] {-2 0.5 7 nan}", "f32[4] {0 0.5 7 nan}");
  ExpectOp("Relu6", "f32[4] {-2 0.5 7 nan}", "f32[4] {0 0.5 6 nan}");
  ExpectOp("LeakyRelu", "f32[4] {-2 0.5 7 nan}", "f32[4] {-0.4 0.5 7 nan}");
  ExpectOp("Elu", "f32[4] {-2 0.5 7 nan}", "f32[4] {-0.86466473 0.5 7 nan}");
  ExpectOp("Selu", "f32[4] {-2 0.5 7 nan}", "f32[4] {-1.5201665 0.5253505 7.354907 nan}");
  ExpectOp("Softsign", "f32[4] {-2 0.5 7 nan}", "f32[4] {-0.6666667 0.33333334 0.875 nan}");
  ExpectOp("Relu6", "i8[3] {-1 3 100}", "i8[3] {0 3 6}");
  ExpectOp("LeakyRelu alpha=2", "f32[2] {-1 1}", "f32[2] {-2 1}");
  ExpectOp("Softplus", "f32[6] {-50 -1 1 200 inf -inf}",
           "f32[6] {1.9287499e-22 0.3132617 1.3132616 200 inf 0}");
}

TEST(NnOpsTest, BiasAdd) {
  ExpectOp("BiasAdd", "f32[1,2,2]; f32[2] {10 20}", "f32[1,2,2] {11 22 13 24}");
  ExpectOp("BiasAddV1", "f32[1,2,2]; f32[2] {10 20}", "f32[1,2,2] {11 22 13 24}");
  ExpectOp("BiasAdd data_format=NCHW", "i32[1,2,2]; i32[2] {10 20}", "i32[1,2,2] {11 12 23 24}");
  ExpectRefusal("BiasAdd", "f32[2,2]; f32[1]", "each of 2 channels");
  ExpectRefusal("BiasAdd", "f32[2]; f32[2]", "rank at least 2");
}

TEST(NnOpsTest, SoftmaxDoesNotOverflow) {
  ExpectOp("Softmax", "f32[3,2] {1000 1001 -inf 0 inf 0}",
           "f32[3,2] {0.26894143 0.7310586 0 1 nan nan}");
  ExpectOp("LogSoftmax", "f32[3,2] {1000 1001 -inf 0 inf 0}",
           "f32[3,2] {-1.3132616 -0.31326166 -inf 0 nan nan}");
  ExpectOp("Softmax", "f16[3]", "f16[3] {0.090026855 0.2446289 0.66503906}");
  ExpectOp("Softmax", "f32[2,0]", "f32[2,0]");
  ExpectRefusal("Softmax", "f32[]", "rank at least 1");
}

TEST(NnOpsTest, CrossEntropy) {
  ExpectOp("SoftmaxCrossEntropyWithLogits", "f32[2,2] {1 2 4 3}; f32[2] {0.5 0.5}",
           "f32[2] {0.8132616 0.8132616}; f32[2,2] {-0.23105857 0.2310586 0.2310586 -0.23105857}");
  ExpectOp("SparseSoftmaxCrossEntropyWithLogits", "f32[2,3] {1 2 -inf 4 3 3}; i32[2] {0 2}",
           "f32[2] {1.3132616 1.5514446}; f32[2,3] {-0.7310586 0.7310586 0 0.5761169 0.21194157 "
           "-0.7880584}");
  ExpectRefusal("SoftmaxCrossEntropyWithLogits", "f32[2]; f32[2]", "to a matrix");
  ExpectRefusal("SparseSoftmaxCrossEntropyWithLogits", "f32[1,3]; i64[1] {3}",
                "labels in [0, 3), got 3");
  ExpectRefusal("SparseSoftmaxCrossEntropyWithLogits", "f32[2,3]; i32[1]", "each of 2 rows");
  ExpectRefusal("SparseSoftmaxCrossEntropyWithLogits", "f32[0,0]; i32[0]", "at least one class");
}

TEST(NnOpsTest, InTopK) {
  ExpectOp("InTopK k=1", "f32[4,2] {1 1 2 1 nan 5 1 2}; i32[4] {1 1 1 2}",
           "bool[4] {true false false false}");
  ExpectOp("InTopKV2", "f32[2,3]; i64[2] {0 1}; i64[] {2}", "bool[2] {false true}");
}

}  // namespace
}  // namespace kiln

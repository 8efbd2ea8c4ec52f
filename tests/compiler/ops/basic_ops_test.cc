#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(BasicOpsTest, SourcesAndIdentities) {
  ExpectOp("Const dtype=int32 value=i32[2]{4,5}", "", "i32[2] {4 5}");
  ExpectOp("Identity", R"(string[2] {"a" ""})", R"(string[2] {"a" ""})");
  ExpectOp("IdentityN", "f32[2]; bool[] {true}", "f32[2] {1 2}; bool[] {true}");
  ExpectRefusal("Placeholder dtype=float32 shape=[-1,3]", "", "expected a feed of float32[?,3]");
  ExpectRefusal("NoSuchOp", "", "not supported", absl::StatusCode::kUnimplemented);
}

TEST(BasicOpsTest, Assertions) {
  ExpectOp("EnsureShape shape=[-1,2]", "f32[1,2]", "f32[1,2] {1 2}");
  ExpectRefusal("EnsureShape shape=[3]", "f32[2]", "expected shape [3]");
  ExpectOp("Assert", "bool[] {true}; i32[5]", "");
  ExpectRefusal("Assert", "bool[] {false}; i32[5]", "assertion failed: [1, 2, 3...]");
  ExpectOp("CheckNumerics message=loss", "f32[2]", "f32[2] {1 2}");
  ExpectRefusal("CheckNumerics message=loss", "f32[2] {1 nan}", "loss : Tensor had NaN");
  ExpectRefusal("CheckNumerics message=loss", "f16[] {-inf}", "loss : Tensor had Inf");
}

}  // namespace
}  // namespace kiln

#include <gtest/gtest.h>

#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/compiler/ops/op_harness.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

// The wire format, for short messages and small numbers.
std::string Field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}
std::string Ints(const std::string& values) { return Field(3, Field(1, values)); }
std::string Word(const std::string& text) { return Field(1, Field(1, text)); }
std::string Entry(const std::string& key, const std::string& value) {
  return Field(1, Field(1, key) + Field(2, value));
}

std::string Quoted(const std::string& bytes) {
  return absl::StrCat("\"", absl::StrReplaceAll(absl::CEscape(bytes), {{";", "\\073"}}), "\"");
}
std::string Batch(const std::string& first, const std::string& second) {
  return absl::StrCat("string[2] {", Quoted(first), " ", Quoted(second), "}; string[0] {}; ");
}

TEST(ExampleOpsTest, ParsesEveryLayout) {
  // The second is two messages run together, and its later "d" counts.
  const std::string batch =
      Batch(Field(1, Entry("s", Word("x")) + Entry("v", Ints("\1\2")) + Entry("unused", "\xff")),
            Field(1, Entry("d", Ints("\1")) + Entry("r", Ints("\5\6"))) +
                Field(1, Entry("d", Ints("\3\4")) + Entry("v", Ints("\7"))));
  ExpectOp(
      "ParseExampleV2 num_sparse=1 sparse_types=[string] Tdense=[int64,int64] dense_shapes=[2,-1] "
      "ragged_value_types=[int64] ragged_split_types=[int32]",
      batch + R"(string[1] {"s"}; string[2] {"d" "v"}; string[1] {"r"}; i64[2] {8 9}; i64[] {-1})",
      R"(i64[1,2] {0 0}; string[1] {"x"}; i64[2] {2 1}; i64[2,2] {8 9 3 4}; i64[2,2] {1 2 7 -1};)"
      "i64[2] {5 6}; i32[3] {0 0 2}");
}

TEST(ExampleOpsTest, NamesWhatIsWrong) {
  const auto expect = [](const std::string& example, const char* message) {
    ExpectRefusal(
        "ParseSingleExample num_sparse=0 sparse_keys=[] sparse_types=[] dense_keys=[d] "
        "Tdense=[int64] dense_shapes=[2]",
        "string[] {" + Quoted(example) + "}; i64[0] {}", message);
  };
  expect("", "feature \"d\": it is required");
  expect(Field(1, Entry("d", Ints("\1"))), "feature \"d\": expected 2 values");
  expect(Field(1, Entry("d", Word("x"))), "feature \"d\": expected int64, got string");
  expect(Field(1, Entry("d", "\xff")), "malformed");
  expect("\n\x7f", "cannot parse");
}

TEST(ExampleOpsTest, ParsesSequences) {
  const std::string steps = Field(1, Ints("\1")) + Field(1, Ints("\2"));
  const std::string batch =
      Batch(Field(1, Entry("c", Ints("\4"))),
            Field(2, Entry("d", steps) + Entry("s", Field(1, "") + Field(1, Ints("\5\6")))));
  const std::string node =
      "ParseSequenceExample context_sparse_keys=[] context_dense_keys=[c] Tcontext_dense=[int64] "
      "context_dense_shapes=[1] Nfeature_list_sparse=1 feature_list_sparse_keys=[s] "
      "feature_list_sparse_types=[int64] Nfeature_list_dense=1 feature_list_dense_keys=[d] "
      "feature_list_dense_types=[int64] feature_list_dense_shapes=[1] "
      "feature_list_dense_missing_assumed_empty=";
  ExpectOp(node + "[d]", batch + "i64[1] {9}",
           "i64[2,1] {4 9}; i64[2,3] {1 1 0 1 1 1}; i64[2] {5 6}; i64[3] {2 2 2};"
           "i64[2,2,1] {0 0 1 2}; i64[2] {0 2}");
  ExpectRefusal(node + "[]", batch + "i64[1] {9}", "missing from example 0");
}

TEST(SerializeOpsTest, TensorsComeBack) {
  ExpectOp("SerializeTensor", R"(string[] {"a"})", R"(string[] {"\010\007\022\000B\001a"})");
  const std::vector<Tensor> original = ParseTensors("f16[2,3]");
  const auto packed = RunOp("SerializeTensor", original);
  ASSERT_THAT(packed.status(), IsOk());
  EXPECT_TRUE(Near(RunOp("ParseTensor out_type=float16", *packed).value()[0], original[0]));
  EXPECT_FALSE(RunOp("ParseTensor out_type=int16", *packed).ok());
  ExpectRefusal("ParseTensor out_type=int16", R"(string[] {"\377"})", "TensorProto");
}

TEST(SerializeOpsTest, SparseTensorsComeBack) {
  const auto original = ParseTensors(R"(i64[2,2] {0 1 2 0}; string[2] {"a" "b"}; i64[2] {3 4})");
  for (const std::string op : {"SerializeSparse", "SerializeManySparse"}) {
    for (const char* type : {"string", "variant"}) {
      const auto packed = RunOp(op + " out_type=" + type, original);
      ASSERT_THAT(packed.status(), IsOk());
      const auto parts = RunOp("DeserializeSparse dtype=string", *packed);
      ASSERT_THAT(parts.status(), IsOk());
      for (int i = 0; i < 3; ++i) EXPECT_TRUE(Near((*parts)[i], original[i])) << op << type;
    }
  }
  ExpectRefusal("SerializeManySparse", "i64[1,2] {3 0}; f32[1]; i64[2] {3 4}", "out of bounds");
  ExpectRefusal("SerializeManySparse", "i64[0,2] {}; f32[0] {}; i64[2] {1000000000 4}", "at most",
                absl::StatusCode::kResourceExhausted);
}

}  // namespace
}  // namespace kiln

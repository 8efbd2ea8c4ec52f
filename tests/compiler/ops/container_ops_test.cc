// Lists, arrays, stacks, optionals, maps and ragged variants. A handle cannot be written as text,
// so these tests pass the results of one op to the next.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ops/persistent_array.h"
#include "compiler/ops/tensor_list.h"
#include "tests/compiler/ops/op_harness.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using ::testing::HasSubstr;
using Where = std::source_location;

// A tensor, or the text of some.
struct Given {
  Given(const Tensor& tensor) : tensors{tensor} {}          // NOLINT(google-explicit-constructor)
  Given(const char* text) : tensors(ParseTensors(text)) {}  // NOLINT(google-explicit-constructor)
  std::vector<Tensor> tensors;
};

absl::StatusOr<std::vector<Tensor>> Try(absl::string_view node, absl::Span<const Given> given) {
  std::vector<Tensor> inputs;
  for (const Given& some : given) {
    inputs.insert(inputs.end(), some.tensors.begin(), some.tensors.end());
  }
  return RunOp(node, inputs);
}

// The first output, if there is one.
Tensor Do(absl::string_view node, absl::Span<const Given> given = {}) {
  const absl::StatusOr<std::vector<Tensor>> outputs = Try(node, given);
  if (!outputs.ok()) Die(__FILE__, __LINE__, outputs.status().ToString().c_str());
  return outputs->empty() ? Tensor() : outputs->front();
}

// Compares the last outputs.
void Gives(absl::string_view node, absl::Span<const Given> given, absl::string_view outputs,
           Where where = Where::current()) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), node);
  const absl::StatusOr<std::vector<Tensor>> actual = Try(node, given);
  ASSERT_TRUE(actual.ok()) << actual.status();
  const std::vector<Tensor> expected = ParseTensors(outputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    const Tensor& output = actual->at(actual->size() - expected.size() + i);
    EXPECT_TRUE(Identical(output, expected[i])) << testing::PrintToString(output);
  }
}

void Refuses(absl::string_view node, absl::Span<const Given> given, const char* text,
             Where where = Where::current()) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), node);
  EXPECT_THAT(Try(node, given).status().ToString(), HasSubstr(text));
}

constexpr char kAnyShape[] = "i32[] {-1}";
constexpr char kFlow[] = "f32[] {0}";
constexpr char kStack[] = "TensorListStack element_dtype=float32";
constexpr char kGet[] = "TensorListGetItem element_dtype=float32";
constexpr char kPop[] = "TensorListPopBack element_dtype=float32";
constexpr char kConcat[] = "TensorListConcatV2 element_dtype=float32";

Tensor ListOf(const char* rows) { return Do("TensorListFromTensor", {rows, kAnyShape}); }
Tensor Reserved(const char* shape_and_size) {
  return Do("TensorListReserve element_dtype=float32", {shape_and_size});
}

TEST(PersistentArrayTest, EveryVersionKeepsItsContents) {
  std::mt19937 random(1);
  std::vector<std::pair<PersistentArray<int>, std::map<int64_t, int>>> versions(1);
  for (int step = 0; step < 2000; ++step) {
    auto [array, model] = versions[versions.size() - 1 - random() % std::min(step + 1, 4)];
    const auto index = static_cast<int64_t>(random() % (1 << (random() % 25)));
    if (random() % 16 == 0) {
      array.EraseFrom(index);
      model.erase(model.lower_bound(index), model.end());
    } else {
      array.Set(index, std::make_shared<int>(model[index] = step));
    }
    versions.emplace_back(std::move(array), std::move(model));
  }
  for (const auto& [array, model] : versions) {
    std::map<int64_t, int> seen;
    const absl::Status status = array.ForEach([&, &array = array](int64_t index, const int& value) {
      EXPECT_EQ(array.Get(index), &value);
      EXPECT_TRUE(seen.emplace(index, value).second);
      return absl::OkStatus();
    });
    ASSERT_TRUE(status.ok());
    ASSERT_EQ(seen, model);
  }
}

TEST(ListOpsTest, ChangesLeaveTheOriginalAlone) {
  const Tensor list = ListOf("f32[2,2]");
  const Tensor pushed = Do("TensorListPushBack", {list, "f32[2] {5 6}"});
  const Tensor set = Do("TensorListSetItem", {pushed, "i32[] {0}; f32[2] {7 8}"});
  Gives(kStack, {set, kAnyShape}, "f32[3,2] {7 8 3 4 5 6}");
  Gives(kStack, {pushed, kAnyShape}, "f32[3,2]");
  Gives(kStack, {list, kAnyShape}, "f32[2,2]");
  Gives(kPop, {set, kAnyShape}, "f32[2] {5 6}");
  Gives(kStack, {Do(kPop, {list, kAnyShape}), kAnyShape}, "f32[1,2]");
  Gives("TensorListLength", {pushed}, "i32[] {3}");
  Gives("TensorListElementShape shape_type=int64", {list}, "i64[] {-1}");
}

TEST(ListOpsTest, UnsetElementsAreZeros) {
  const Tensor shrunk = Do("TensorListResize", {ListOf("f32[3,1]"), "i32[] {1}"});
  const Tensor list = Do("TensorListResize", {shrunk, "i32[] {3}"});
  Gives(kStack, {list, kAnyShape}, "f32[3,1] {1 0 0}");
  Gives(kGet, {list, "i32[] {2}", kAnyShape}, "f32[1] {0}");
  Gives(kPop, {list, "i32[1] {2}"}, "f32[2] {0 0}");
  Gives("TensorListGather element_dtype=float32", {list, "i32[2] {2 0}", kAnyShape},
        "f32[2,1] {0 1}");
  Gives(kConcat, {list, kAnyShape, "i64[2] {9 2}"}, "f32[4] {1 0 0 0}; i64[3] {1 2 1}");
  Refuses(kPop, {list, kAnyShape}, "is not fully known");
  Refuses(kConcat, {list, kAnyShape, "i64[2] {0 -1}"}, "no valid length");
}

TEST(ListOpsTest, ScattersSplitsAndJoins) {
  const Tensor list = Do("TensorListScatterV2", {"f32[2]; i32[2] {2 0}", kAnyShape, "i32[] {4}"});
  Gives(kStack, {list, kAnyShape}, "f32[4] {2 0 1 0}");
  Gives(kStack,
        {Do("TensorListScatterIntoExistingList", {list, "f32[1] {9}; i32[1] {4}"}), kAnyShape},
        "f32[5] {2 0 1 0 9}");
  const Tensor pieces = Do("TensorListSplit", {"f32[3,2]; i32[2] {-1 2}; i64[3] {2 0 1}"});
  Gives(kConcat, {pieces, kAnyShape, "i64[0]"}, "f32[3,2]; i64[3] {2 0 1}");
  Gives("TensorListConcat element_dtype=float32", {pieces}, "f32[3,2]; i64[3] {2 0 1}");
  const Tensor both = Do("TensorListConcatLists element_dtype=float32", {list, ListOf("f32[1]")});
  const Tensor batch = Do("TensorListPushBackBatch", {both.Reshaped({1}), "f32[1] {7}"});
  Gives(kStack, {batch.Reshaped({}), kAnyShape}, "f32[6] {2 0 1 0 1 7}");
  const Tensor words =
      Do("TensorListPushBack", {ListOf(R"(string[1] {"a"})"), R"(string[] {"b"})"});
  Gives("TensorListStack element_dtype=string", {words, kAnyShape}, R"(string[2] {"a" "b"})");
}

TEST(ListOpsTest, RefusesMisuse) {
  const Tensor list = Reserved("i32[1] {2}; i32[] {1}");
  Refuses("TensorListSetItem", {list, "i32[] {1}; f32[2]"}, "index in [0, 1)");
  Refuses("TensorListSetItem resize_if_index_out_of_bounds=true", {list, "i32[] {-1}; f32[2]"},
          "index in [0, 1)");
  Refuses("TensorListPushBack", {list, "f32[3]"}, "expected an element of f32[2]");
  Refuses("TensorListGetItem element_dtype=int32", {list, "i32[] {0}", kAnyShape}, "list of int32");
  Refuses("TensorListResize", {list, "i32[] {2147483647}"}, "RESOURCE_EXHAUSTED");
  Refuses("TensorListSplit", {"f32[3]", kAnyShape, "i64[2] {4 -1}"}, "lengths that add up");
  Refuses("TensorListLength", {Do("OptionalNone")}, "to be a list");
  const Tensor full = Do("EmptyTensorList element_dtype=float32", {kAnyShape, "i32[] {0}"});
  Refuses("TensorListPushBack", {full, "f32[]"}, "is full");
  Refuses(kPop, {full, kAnyShape}, "empty list");
}

TEST(ListOpsTest, AddsElementByElement) {
  const Tensor one = Do("TensorListSetItem", {Reserved("i32[0]; i32[] {3}"), "i32[] {1}; f32[]"});
  const Tensor all = ListOf("f32[3]");
  Gives(kStack, {Do("AddN", {one, all, one}), kAnyShape}, "f32[3] {1 4 3}");
  Gives(kStack, {Do("ZerosLike", {all}), kAnyShape}, "f32[3] {0 0 0}");
  Refuses("AddN", {all, ListOf("f32[2]")}, "cannot add");
  Refuses("AddN", {all, Do("OptionalNone")}, "cannot add");
}

TEST(ListOpsTest, DeepNestingIsRefusedOrFreedWithoutRecursion) {
  Tensor nested = ListOf("f32[1]");
  for (int depth = 0; depth < 100'000; ++depth) {
    TensorList outer(DType::kVariant, {});
    ASSERT_TRUE(outer.Push(nested).ok());
    nested = Variant::Box(std::move(outer));
  }
  Refuses("ZerosLike", {nested}, "nest deeper");
}

TEST(TensorArrayOpsTest, WritesOnceAndClearsAfterRead) {
  const Tensor array = Do("TensorArrayV3 dtype=float32 element_shape=[1]", {"i32[] {3}"});
  const char* read = "TensorArrayReadV3 dtype=float32";
  Do("TensorArrayWriteV3", {array, "i32[] {0}; f32[1] {5}", kFlow});
  Refuses("TensorArrayWriteV3", {array, "i32[] {0}; f32[1]", kFlow}, "already been written");
  Refuses("TensorArrayWriteV3", {array, "i32[] {3}; f32[1]", kFlow}, "index in [0, 3)");
  Gives("TensorArrayGatherV3 dtype=float32", {array, "i32[2] {1 0}", kFlow}, "f32[2,1] {0 5}");
  Refuses(read, {array, "i32[] {0}", kFlow}, "twice");
  Refuses("TensorArrayWriteV3", {array, "i32[] {1}; f32[1]", kFlow}, "already been read");
  Do("TensorArrayCloseV3", {array});
  Refuses(read, {array, "i32[] {2}", kFlow}, "closed");
}

TEST(TensorArrayOpsTest, GradientsAddUpWritesBySource) {
  const Tensor array = Do("TensorArrayV3 dtype=float32 dynamic_size=true", {"i32[] {0}"});
  Do("TensorArraySplitV3", {array, "f32[3]; i64[2] {1 2}", kFlow});
  Gives("TensorArraySizeV3", {array, kFlow}, "i32[] {2}");
  const auto gradient = [&] { return Do("TensorArrayGradV3 source=a", {array, kFlow}); };
  Do("TensorArrayScatterV3", {gradient(), "i32[2] {1 1}; f32[2,2]", kFlow});
  Gives("TensorArrayConcatV3 dtype=float32", {gradient(), kFlow}, "f32[3] {0 4 6}; i64[2] {1 2}");
  Refuses("TensorArrayGradV3 source=a", {gradient(), kFlow}, "written twice");
  Refuses("TensorArrayWriteV3", {array, "i32[] {2}; f32[1]", kFlow}, "index in [0, 2)");
  const Tensor other = Do("TensorArrayGradWithShape source=b", {array, kFlow, "i32[1] {2}"});
  Gives("TensorArrayReadV3 dtype=float32", {other, "i32[] {0}", kFlow}, "f32[2,1] {0 0}");
}

TEST(StackOpsTest, PopsInReverse) {
  const Tensor stack = Do("StackV2 elem_type=int32", {"i32[] {2}"});
  Do("StackPushV2", {stack, "i32[1]"});
  Refuses("StackPushV2", {stack, "f32[1]"}, "expected an element of i32");
  Do("StackPushV2", {stack, "i32[2]"});
  Refuses("StackPushV2", {stack, "i32[3]"}, "is full");
  Gives("StackPopV2 elem_type=int32", {stack}, "i32[2]");
  Gives("StackPop elem_type=int32", {stack}, "i32[1]");
  Refuses("StackPopV2 elem_type=int32", {stack}, "is empty");
}

TEST(OptionalOpsTest, HoldsAndAdds) {
  const Tensor some = Do("OptionalFromValue", {"f32[2]"});
  const char* get = "OptionalGetValue output_types=[float32] output_shapes=[?]";
  Gives(get, {Do("AddN", {some, Do("ZerosLike", {some}), some})}, "f32[2] {2 4}");
  Gives("OptionalHasValue", {Do("OptionalNone")}, "bool[] {false}");
  Refuses(get, {Do("OptionalNone")}, "empty optional");
  Refuses("AddN", {some, Do("OptionalNone")}, "cannot add");
}

TEST(MapOpsTest, InsertsErasesAndAdds) {
  const Tensor one = Do("TensorMapInsert", {Do("EmptyTensorMap"), "i32[] {1}; f32[] {5}"});
  const Tensor two = Do("TensorMapInsert", {one, "i32[] {2}; f32[] {6}"});
  const char* lookup = "TensorMapLookup value_dtype=float32";
  Gives(lookup, {Do("AddN", {one, two}), "i32[] {1}"}, "f32[] {10}");
  Gives("TensorMapSize", {Do("TensorMapInsert", {two, "i32[] {2}; f32[]"})}, "i32[] {2}");
  Gives("TensorMapStackKeys key_dtype=int32", {Do("TensorMapErase", {two, "i32[] {1}"})},
        "i32[1] {2}");
  Gives("TensorMapHasKey", {two, "i32[1] {1}"}, "bool[] {false}");
  Refuses(lookup, {one, "i32[] {2}"}, "has no key");
}

TEST(RaggedVariantOpsTest, RoundTrips) {
  const char* ragged = "i64[4] {0 2 2 3}; i64[4] {0 1 1 4}; f32[4]";
  const char* decode =
      "RaggedTensorFromVariant Tvalues=float32 input_ragged_rank=-1 "
      "output_ragged_rank=2";
  const Tensor rows = Do("RaggedTensorToVariant batched_input=true", {ragged});
  Gives(decode, {rows}, ragged);
  Gives(decode, {Do("RaggedTensorToVariant batched_input=false", {ragged})}, ragged);
  Gives(decode, {rows.Part(2, {1})}, "i64[2] {0 1}; i64[2] {0 3}; f32[3] {2 3 4}");
  Refuses(decode, {rows.Reshaped({3, 1})}, "of ragged rank 0");
  Refuses("RaggedTensorToVariant batched_input=true", {"i64[2] {0 5}; f32[4]"}, "rise from 0 to 4");
  const Tensor partly =
      Tensor::FromObjects(rows.type(), {nullptr, nullptr, rows.ObjectAt(2)->shared_from_this()});
  Gives("RaggedTensorToVariantGradient Tvalues=float32", {partly, "i64[4] {0 1 1 4}; i32[1] {4}"},
        "f32[4] {0 2 3 4}");
}

TEST(PrintOpsTest, WritesToStandardError) {
  testing::internal::CaptureStderr();
  Gives("Print message=x:", {"i32[] {7}; i32[2,2]; f32[] {0.5}"}, "i32[] {7}");
  Do("Print first_n=0", {"i32[]; i32[]"});
  Do("PrintV2 output_stream=stdout", {R"(string[] {"hello"})"});
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "x:[[1 2][3...]][0.5]\nhello\n");
  Refuses("PrintV2 output_stream=file:///x", {R"(string[] {""})"}, "UNIMPLEMENTED");
}

}  // namespace
}  // namespace kiln

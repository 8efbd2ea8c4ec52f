// Ops on sparse and ragged tensors, sets and counts.
#include <gtest/gtest.h>

#include <limits>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

// . 1 2
// . . .
// 3 . .
std::string Indices() { return "i64[3,2] {0 1 0 2 2 0}; "; }
std::string Matrix() { return Indices() + "f32[3]; i64[2] {3 3}; "; }

TEST(SparseOpsTest, ToDense) {
  ExpectOp("SparseToDense", Indices() + "i64[2] {3 3}; f32[3]; f32[] {9}",
           "f32[3,3] {9 1 2 9 9 9 3 9 9}");
  ExpectOp("SparseToDense validate_indices=false",
           R"(i32[2] {2 0}; i32[1] {3}; string[] {"a"}; string[] {"-"})",
           R"(string[3] {"a" "-" "a"})");
  ExpectRefusal("SparseToDense", "i32[2] {1 1}; i32[1] {3}; f32[]; f32[]", "[1] after [1]");
  ExpectRefusal("SparseToDense", "i32[] {3}; i32[1] {3}; f32[]; f32[]", "inside [3], got [3]");
}

TEST(SparseOpsTest, Rearranging) {
  ExpectOp("SparseReshape", Indices() + "i64[2] {3 4}; i64[2] {-1 2}",
           "i64[3,2] {0 1 1 0 4 0}; i64[2] {6 2}");
  ExpectRefusal("SparseReshape", Indices() + "i64[2] {3 3}; i64[2] {-1 2}", "cannot reshape 9");
  ExpectOp("SparseReorder", "i64[2,2] {1 0 0 5}; f32[2]; i64[2] {9 9}",
           "i64[2,2] {0 5 1 0}; f32[2] {2 1}");
  ExpectOp("SparseConcat N=2 concat_dim=-1",
           Indices() + "i64[1,2] {0 0}; f32[3]; f32[1] {7}; i64[2] {3 3}; i64[2] {3 1}",
           "i64[4,2] {0 1 0 2 0 3 2 0}; f32[4] {1 2 7 3}; i64[2] {3 4}");
  ExpectOp(
      "SparseSplit num_split=2", "i64[] {1}; " + Matrix(),
      "i64[2,2] {0 1 2 0}; i64[1,2] {0 0}; f32[2] {1 3}; f32[1] {2}; i64[2] {3 2}; i64[2] {3 1}");
  ExpectOp("SparseSlice", Matrix() + "i64[2] {0 2}; i64[2] {2 9}",
           "i64[1,2] {0 0}; f32[1] {2}; i64[2] {2 1}");
  ExpectOp("SparseSliceGrad", "f32[1] {5}; " + Indices() + "i64[2] {0 2}; i64[1,2] {0 0}",
           "f32[3] {0 5 0}");
}

TEST(SparseOpsTest, FillEmptyRows) {
  ExpectOp(
      "SparseFillEmptyRows", Matrix() + "f32[] {9}",
      "i64[4,2] {0 1 0 2 1 0 2 0}; f32[4] {1 2 9 3}; bool[3] {false true false}; i64[3] {0 1 3}");
  ExpectOp("RaggedFillEmptyRows", R"(i64[2] {2 0}; string[2] {"a" "b"}; i64[] {3}; string[] {"-"})",
           R"(i64[3] {0 1 2}; string[3] {"b" "-" "a"}; bool[3] {false true false}; i64[2] {2 0})");
  ExpectOp("SparseFillEmptyRowsGrad", "i64[2] {2 0}; f32[4]", "f32[2] {3 1}; f32[] {6}");
}

TEST(SparseMathOpsTest, Elementwise) {
  const std::string both = Matrix() + "i64[2,2] {0 2 1 1}; f32[2] {-2 -0.25}; i64[2] {3 3}; ";
  ExpectOp("SparseAdd", both + "f32[] {0.5}",
           "i64[3,2] {0 1 1 1 2 0}; f32[3] {1 -0.25 3}; i64[2] {3 3}");
  ExpectOp("SparseSparseMinimum", both, "i64[4,2] {0 1 0 2 1 1 2 0}; f32[4] {0 -2 -0.25 0}");
  ExpectOp("SparseAddGrad", "f32[2]; i64[2,1] {0 1}; i64[2,1] {1 2}; i64[2,1] {0 2}",
           "f32[2] {1 0}; f32[2] {0 2}");
  ExpectOp("SparseTensorDenseAdd", Matrix() + "f32[3,3]", "f32[3,3] {1 3 5 4 5 6 10 8 9}");
  ExpectOp("SparseDenseCwiseMul", Matrix() + "f32[3,1]", "f32[3] {1 2 9}");
  ExpectRefusal("SparseDenseCwiseDiv", "i64[1,1]; i32[1]; i64[1] {2}; i32[] {0}", "by zero");
  ExpectRefusal("SparseDenseCwiseAdd", Matrix() + "f32[1,3,3]", "broadcasts to [3,3]");
}

TEST(SparseMathOpsTest, ReductionsAndProducts) {
  ExpectOp("SparseReduceSum", Matrix() + "i32[] {-1}", "f32[3] {3 0 3}");
  ExpectOp("SparseReduceMax", "i64[1,1]; i32[1] {-4}; i64[1] {2}; i32[1] {0}", "i32[] {-4}");
  ExpectOp("SparseReduceMaxSparse keep_dims=true", Matrix() + "i32[1] {1}",
           "i64[2,2] {0 0 2 0}; f32[2] {2 3}; i64[2] {3 1}");
  ExpectOp("SparseSoftmax", Matrix(), "f32[3] {0.26894142 0.73105858 1}");
  ExpectOp("SparseTensorDenseMatMul", Matrix() + "f32[3,1]", "f32[3,1] {8 0 3}");
  ExpectOp("SparseTensorDenseMatMul adjoint_a=true adjoint_b=true", Matrix() + "f32[1,3]",
           "f32[3,1] {9 1 2}");
  ExpectRefusal("SparseTensorDenseMatMul", Indices() + "f32[3]; i64[2] {2 3}; f32[3,1]", "row ind");
  ExpectOp("SparseTensorDenseMatMul adjoint_a=true",
           "i64[1,2] {0 1}; c64[1] {0 1}; i64[2] {1 2}; c64[1,1] {2 3}", "c64[2,1] {0 0 3 -2}");
  ExpectOp("SparseMatMul transpose_a=true", "bf16[2,1]; f32[2,2]", "f32[1,2] {7 10}");
}

// [[[1 2] []] [[3]]]
std::string Splits() { return "i64[3] {0 2 3}; i64[4] {0 2 2 3}; "; }

TEST(RaggedOpsTest, RangeAndGather) {
  ExpectOp("RaggedRange", "i32[3] {0 5 4}; i32[] {3}; i32[3] {2 1 -1}",
           "i64[4] {0 2 2 3}; i32[3] {0 2 4}");
  ExpectOp("RaggedRange Tsplits=int32", "f32[] {1}; f32[] {2}; f32[] {0.5}",
           "i32[2] {0 2}; f32[2] {1 1.5}");
  ExpectRefusal("RaggedRange", "f32[] {0}; f32[] {inf}; f32[] {1}", "more items");
  ExpectOp("RaggedGather PARAMS_RAGGED_RANK=2 OUTPUT_RAGGED_RANK=3",
           Splits() + "f32[3]; i32[1,2] {1 0}",
           "i64[2] {0 2}; i64[3] {0 1 3}; i64[4] {0 1 3 3}; f32[3] {3 1 2}");
  ExpectOp("RaggedGather PARAMS_RAGGED_RANK=2 OUTPUT_RAGGED_RANK=1", Splits() + "f32[3]; i32[] {0}",
           "i64[3] {0 2 2}; f32[2] {1 2}");
}

TEST(RaggedOpsTest, Conversions) {
  ExpectOp("RaggedTensorToSparse", Splits() + "f32[3]",
           "i64[3,3] {0 0 0 0 0 1 1 0 0}; f32[3]; i64[3] {2 2 2}");
  ExpectRefusal("RaggedTensorToSparse", Splits() + "f32[4]", "hold 4 items in all, got 3");
  ExpectOp("RaggedTensorToTensor row_partition_types=[ROW_SPLITS,ROW_SPLITS]",
           "i32[] {-1}; f32[3]; f32[] {9}; " + Splits(), "f32[2,2,2] {1 2 9 9 3 9 9 9}");
  ExpectOp("RaggedTensorToTensor row_partition_types=[FIRST_DIM_SIZE,VALUE_ROWIDS]",
           "i32[4] {2 1 -1 2}; f32[3,2,2]; f32[2,1] {-1 -2}; i64[] {3}; i64[3] {0 0 2}",
           "f32[2,1,2,2] {1 2 3 4 -1 -1 -2 -2}");
}

TEST(CountingOpsTest, DenseAndSparseResults) {
  ExpectOp("Bincount", "i32[2,2] {1 1 0 5}; i32[] {3}; f32[0]", "f32[3] {1 2 0}");
  ExpectOp("DenseBincount", "i64[2,2] {1 1 0 1}; i64[] {2}; i32[2,2]", "i32[2,2] {0 3 3 4}");
  ExpectOp("RaggedBincount binary_output=true", "i64[3] {0 0 2}; i32[2] {1 1}; i32[] {2}; f64[0]",
           "f64[2,2] {0 0 0 1}");
  ExpectOp("SparseBincount", Indices() + "i32[3] {0 0 0}; i64[2] {3 3}; i32[] {1}; f32[3]",
           "f32[3,1] {3 0 3}");
  ExpectRefusal("Bincount", "i32[1] {-1}; i32[] {3}; f32[0]", "got -1");
  ExpectOp("DenseCountSparseOutput binary_output=false maxlength=8", "i32[4] {7 8 2 7}; i64[0]",
           "i64[2,1] {2 7}; i64[2] {1 2}; i64[1] {8}");
  ExpectOp("RaggedCountSparseOutput binary_output=false", "i64[3] {0 1 2}; i32[2] {4 1}; f32[2]",
           "i64[2,2] {0 4 1 1}; f32[2]; i64[2] {2 5}");
}

TEST(SetOpsTest, SetsAndEditDistance) {
  ExpectOp("SetSize", Indices() + "i32[3] {4 4 4}; i64[2] {3 3}", "i32[3] {1 0 1}");
  ExpectOp("DenseToDenseSetOperation set_operation=union",
           R"(string[1,2] {"b" "b"}; string[1,2] {"b" "a"})",
           R"(i64[2,2] {0 0 0 1}; string[2] {"a" "b"}; i64[2] {1 2})");
  ExpectOp("DenseToSparseSetOperation set_operation=b-a",
           "i32[3,1]; " + Indices() + "i32[3]; i64[2] {3 3}",
           "i64[1,2] {0 0}; i32[1] {2}; i64[2] {3 1}");
  ExpectOp("EditDistance", Matrix() + "i64[3,2] {0 0 0 1 0 2}; f32[3] {1 5 2}; i64[2] {1 3}",
           "f32[3] {0.33333333 0 inf}");
}

// Each `#` stands for a number, which is now and then extreme.
constexpr const char* kHostileCases[][2] = {
    {"SparseToDense validate_indices=false", "i64[2,2] {# # # #}; i64[2] {# #}; f32[2]; f32[]"},
    {"SparseReshape", "i64[1,2] {# #}; i64[2] {# #}; i64[3] {# # #}"},
    {"SparseConcat N=2 concat_dim=#",
     "i64[1,1] {#}; i64[1,1] {#}; i8[1]; i8[1]; i64[1] {#}; i64[1] {#}"},
    {"SparseSplit num_split=2", "i64[] {#}; i64[1,2] {# #}; f32[1]; i64[2] {# #}"},
    {"SparseSlice", "i64[1,1] {#}; f32[1]; i64[1] {#}; i64[1] {#}; i64[1] {#}"},
    {"SparseFillEmptyRows", "i64[2,1] {# #}; f32[2]; i64[1] {#}; f32[]"},
    {"SparseReduceSum", "i64[2,2] {# # # #}; f32[2]; i64[2] {# #}; i32[] {0}"},
    {"SparseDenseCwiseDiv", "i64[1,2] {# #}; i64[1] {#}; i64[2] {# #}; i64[2] {# #}"},
    {"SparseBincount", "i64[1,2] {# #}; i64[1] {#}; i64[2] {# #}; i64[] {#}; f32[0]"},
    {"SparseSegmentSumWithNumSegments", "f32[2]; i64[2] {# #}; i64[2] {# #}; i64[] {#}"},
    {"SetSize", "i64[1,3] {# # #}; i32[1]; i64[3] {# # #}"},
    {"EditDistance", "i64[1,2] {# #}; i8[1]; i64[2] {# #}; i64[1,2] {# #}; i8[1]; i64[2] {# #}"},
    {"RaggedRange", "i64[2] {# #}; i64[2] {# #}; i64[] {#}"},
    {"RaggedGather PARAMS_RAGGED_RANK=2 OUTPUT_RAGGED_RANK=2",
     "i64[2] {# #}; i64[3] {# # #}; f32[3]; i64[1] {#}"},
    {"RaggedTensorToSparse", "i64[3] {0 # #}; i64[3] {0 # #}; f32[2]"},
    {"RaggedTensorToTensor row_partition_types=[FIRST_DIM_SIZE,ROW_SPLITS,VALUE_ROWIDS]",
     "i64[3] {# # #}; f32[2]; f32[]; i64[] {#}; i64[2] {0 #}; i64[2] {# #}"},
};

std::string WithHostileNumbers(absl::string_view pattern, std::mt19937& random) {
  using Limits = std::numeric_limits<int64_t>;
  constexpr int64_t kNumbers[] = {
      0, 0, 0, 1, 1, 1, 2, 2, 2, 3, -1, int64_t{1} << 62, Limits::max(), Limits::min()};
  std::string text;
  for (const char c : pattern) {
    text += c == '#' ? absl::StrCat(kNumbers[random() % std::size(kNumbers)]) : std::string(1, c);
  }
  return text;
}

TEST(SparseOpsTest, HostileIndicesGiveAResultOrARefusal) {
  std::mt19937 random(1);
  for (const auto& [node_pattern, inputs_pattern] : kHostileCases) {
    int results = 0;
    for (int trial = 0; trial < 400; ++trial) {
      const std::string node = WithHostileNumbers(node_pattern, random);
      const std::string inputs = WithHostileNumbers(inputs_pattern, random);
      const absl::Status status = RunOp(node, ParseTensors(inputs)).status();
      ASSERT_TRUE(status.ok() || absl::IsInvalidArgument(status))
          << node << " on " << inputs << ": " << status;
      results += status.ok() ? 1 : 0;
    }
    EXPECT_GT(results, 0) << node_pattern;
  }
}

}  // namespace
}  // namespace kiln

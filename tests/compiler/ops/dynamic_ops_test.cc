// Selection, segment, suppression and CTC ops.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(SelectionOpsTest, Where) {
  ExpectOp("Where", "bool[2,3] {false true true true false false}", "i64[3,2] {0 1 0 2 1 0}");
  ExpectOp("Where", "f32[4] {0 nan -0 2}", "i64[2,1] {1 3}");
  ExpectOp("Where", "i32[1000000000000,0]", "i64[0,2]");
}

TEST(SelectionOpsTest, Unique) {
  ExpectOp("UniqueWithCounts", R"(string[3] {"b" "" "b"})",
           R"(string[2] {"b" ""}; i32[3] {0 1 0}; i32[2] {2 1})");
  ExpectOp("Unique out_idx=int64", "f32[4] {0 nan -0 nan}", "f32[3] {0 nan nan}; i64[4] {0 1 0 2}");
  ExpectOp("UniqueV2", "i32[2,3] {1 1 1 2 3 2}; i32[1] {-1}", "i32[2,2] {1 1 2 3}; i32[3] {0 1 0}");
  ExpectOp("UniqueWithCountsV2", "i32[2,0]; i32[1] {0}", "i32[1,0]; i32[2] {0 0}; i32[1] {2}");
  ExpectRefusal("Unique", "i32[2,2]", "rank 1");
  ExpectOp("ListDiff", "i64[4] {4 1 2 4}; i64[2]", "i64[2] {4 4}; i32[2] {0 3}");
}

TEST(SelectionOpsTest, TopK) {
  ExpectOp("TopK k=2", "f32[2,3] {1 3 3 -1 -inf -2}", "f32[2,2] {3 3 -1 -2}; i32[2,2] {1 2 0 2}");
  ExpectOp("TopKV2", "u64[2] {1 18446744073709551615}; i32[] {1}",
           "u64[1] {18446744073709551615}; i32[1] {1}");
  ExpectOp("TopKV2", "f32[2,3]; i32[] {0}", "f32[2,0]; i32[2,0]");
  ExpectRefusal("TopKV2", "f32[3]; i32[] {4}", "k in [0, 3]");
  ExpectRefusal("TopKV2 index_type=int16", "i8[32769]; i32[] {1}", "can hold 32768");
  ExpectOp("NthElement", "i32[2,3] {5 1 3 2 2 9}; i32[] {0}", "i32[2] {1 2}");
  ExpectOp("NthElement reverse=true", "f32[4] {5 1 3 2}; i32[] {1}", "f32[] {3}");
}

TEST(SelectionOpsTest, TopKOfALongRowIsAStableSort) {
  std::mt19937 random(1);
  std::vector<int64_t> row(5000);
  for (int64_t& value : row) value = static_cast<int64_t>(random() % 700) - 350;
  std::vector<int64_t> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return row[i]; });
  for (const int64_t k : {1, 40, 5000}) {
    const auto top = RunOp("TopKV2", {Tensor::FromInts({DType::kF32, {5000}}, row),
                                      Tensor::FromInts({DType::kI32}, {k})});
    ASSERT_TRUE(top.ok()) << top.status();
    EXPECT_EQ((*top)[1].ToInts(), std::vector(order.begin(), order.begin() + k));
  }
}

TEST(SelectionOpsTest, PartitionAndStitch) {
  ExpectOp("DynamicPartition num_partitions=3", "f32[3,2]; i32[3] {2 0 2}",
           "f32[1,2] {3 4}; f32[0,2]; f32[2,2] {1 2 5 6}");
  ExpectRefusal("DynamicPartition num_partitions=2", "f32[2]; i32[2]", "in [0, 2), got 2");
  ExpectOp("DynamicStitch N=2", R"(i32[2] {2 0}; i32[] {2}; string[2] {"a" "b"}; string[] {"c"})",
           R"(string[3] {"b" "" "c"})");
  ExpectOp("DynamicStitch N=2", "i32[2] {2 0}; i32[] {2}; i32[2]; i32[] {7}", "i32[3] {2 0 7}");
  ExpectRefusal("DynamicStitch N=1", "i32[1] {-1}; f32[1]", "non-negative");
  ExpectRefusal("DynamicStitch N=2", "i32[1]; i32[1]; i32[1,2]; i32[1,3]", "shape [1,2]");
}

TEST(SegmentOpsTest, Sorted) {
  constexpr char kInputs[] = "f32[3,2] {-1 2 -3 4 5 6}; i32[3] {0 0 2}";
  ExpectOp("SegmentSum", kInputs, "f32[3,2] {-4 6 0 0 5 6}");
  ExpectOp("SegmentMean", kInputs, "f32[3,2] {-2 3 0 0 5 6}");
  ExpectOp("SegmentProd", kInputs, "f32[3,2] {3 8 1 1 5 6}");
  ExpectOp("SegmentMax", kInputs, "f32[3,2] {-1 4 0 0 5 6}");
  ExpectOp("SegmentMin", "i32[0,2]; i64[0]", "i32[0,2]");
  ExpectRefusal("SegmentSum", "f32[2]; i32[2] {1 0}", "sorted");
  ExpectRefusal("SegmentSum", "f32[2]; i32[2] {-1 0}", "non-negative");
}

TEST(SegmentOpsTest, Unsorted) {
  ExpectOp("UnsortedSegmentSum", "f32[2,2] {1 nan 3 4}; i32[2,2] {1 -1 0 1}; i32[] {3}",
           "f32[3] {3 5 0}");
  ExpectOp("UnsortedSegmentProd", "i32[3]; i64[3] {1 -5 1}; i32[] {2}", "i32[2] {1 3}");
  ExpectOp("UnsortedSegmentMax", "f16[2]; i32[2] {1 1}; i32[] {2}", "f16[2] {-65504 2}");
  ExpectOp("UnsortedSegmentMin", "u8[1,2]; i32[1] {-1}; i32[] {0}", "u8[0,2]");
  ExpectRefusal("UnsortedSegmentSum", "f32[2]; i32[2]; i32[] {2}", "below 2, got 2");
}

TEST(SegmentOpsTest, Complex) {
  ExpectOp("SegmentMean", "c64[2] {1 2 3 4}; i32[2] {1 1}", "c64[2] {0 0 2 3}");
  ExpectOp("UnsortedSegmentSum", "c64[2] {1 2 3 4}; i16[2] {0 0}; i32[] {1}", "c64[1] {4 6}");
  ExpectOp("UnsortedSegmentProd", "c64[3] {1 2 3 4 5 6}; i32[3] {1 1 -1}; i32[] {2}",
           "c64[2] {1 0 -5 10}");
}

TEST(SegmentOpsTest, SparseAndItsGradients) {
  ExpectOp("SparseSegmentMean", "f32[3]; i32[3] {2 0 1}; i32[3] {0 0 2}", "f32[3] {2 0 2}");
  ExpectOp("SparseSegmentSqrtNWithNumSegments",
           "f64[3]; i64[4] {0 1 2 1}; i32[4] {0 0 0 0}; i32[] {2}", "f64[2] {4 0}");
  ExpectRefusal("SparseSegmentSum", "f32[3]; i32[1] {3}; i32[1] {0}", "indices in [0, 3)");
  ExpectRefusal("SparseSegmentSumWithNumSegments", "f32[3]; i32[1]; i32[1]; i32[] {1}", "least 2");
  constexpr char kInputs[] = "f32[2] {4 1}; i32[3] {3 0 3}; i32[3] {0 0 1}; i32[] {4}";
  ExpectOp("SparseSegmentMeanGrad", kInputs, "f32[4] {2 0 0 3}");
  ExpectOp("SparseSegmentSumGradV2", kInputs, "f32[2] {4 5}; i32[2] {0 3}");
  ExpectRefusal("SparseSegmentSumGrad", "f32[1]; i32[1]; i32[1]; i32[] {2}", "segment_ids in");
}

// The second overlaps the first by a half, and has its corners the other way round.
std::string Boxes() { return "f32[3,4] {0 0 1 2  1 1 0 0  5 5 6 6}; f32[3] {0.9 0.8 0.3}; "; }

TEST(SuppressionOpsTest, HardAndSoft) {
  ExpectOp("NonMaxSuppression", Boxes() + "i32[] {2}", "i32[2] {0 1}");
  ExpectOp("NonMaxSuppressionV2", Boxes() + "i32[] {3}; f32[] {0.4}", "i32[2] {0 2}");
  ExpectOp("NonMaxSuppressionV4 pad_to_max_output_size=true",
           Boxes() + "i32[] {3}; f32[] {0.5}; f32[] {0.3}", "i32[3] {0 1 0}; i32[] {2}");
  ExpectOp("NonMaxSuppressionV5", Boxes() + "i32[] {3}; f32[] {0}; f32[] {0}; f32[] {0.125}",
           "i32[3] {0 2 1}; f32[3] {0.9 0.3 0.29430355}; i32[] {3}");
  ExpectOp("NonMaxSuppressionWithOverlaps",
           "f32[2,2] {0 9 0 0}; f32[2]; i32[] {2}; f32[] {3}; f32[] {0}", "i32[1] {1}");
  ExpectRefusal("NonMaxSuppressionV2", Boxes() + "i32[] {3}; f32[] {2}", "in [0, 1]");
}

TEST(SuppressionOpsTest, Combined) {
  ExpectOp(
      "CombinedNonMaxSuppression",
      "f32[1,2,1,4] {0 0 1 2  0 0 1 1}; f32[1,2,2] {3 1 2 4}; i32[] {2}; i32[] {3}; "
      "f32[] {0.4}; f32[] {0}",
      "f32[1,3,4] {0 0 1 1  0 0 1 1  0 0 0 0}; f32[1,3] {4 3 0}; f32[1,3] {1 0 0}; i32[1] {2}");
}

TEST(CtcOpsTest, Decoders) {
  ExpectOp("CTCGreedyDecoder merge_repeated=true", "f32[4,1,2] {2 1 2 1 0 3 1 0}; i32[1] {4}",
           "i64[2,2] {0 0 0 1}; i64[2] {0 0}; i64[2] {1 2}; f32[1,1] {-8}");
  // Of four equally likely paths, three spell one label and the other spells none.
  ExpectOp("CTCBeamSearchDecoder beam_width=4 top_paths=2", "f32[2,1,2] {0 0 0 0}; i32[1] {2}",
           "i64[1,2] {0 0}; i64[0,2]; i64[1] {0}; i64[0]; i64[2] {1 1}; i64[2] {1 0}; "
           "f32[1,2] {-0.28768207 -1.38629436}");
  ExpectRefusal("CTCGreedyDecoder", "f32[1,1,2]; i32[1] {2}", "sequence_length");
}

TEST(CtcOpsTest, Loss) {
  ExpectOp("CTCLoss", "f32[2,1,2] {0 0 0 0}; i64[1,2] {0 0}; i32[1] {0}; i32[1] {2}",
           "f32[1] {0.28768207}; f32[2,1,2] {-0.16666667 0.16666667 -0.16666667 0.16666667}");
  ExpectOp("CTCLoss", "f32[2,1,2] {0 0 0 0}; i64[2,2] {0 0 0 1}; i32[2] {0 0}; i32[1] {2}",
           "f32[1] {inf}; f32[2,1,2] {0.5 0.5 0.5 0.5}");
  ExpectRefusal("CTCLoss", "f32[1,1,2]; i64[2,2] {0 0 0 1}; i32[2] {0 0}; i32[1]", "only 1 steps");
}

}  // namespace
}  // namespace kiln

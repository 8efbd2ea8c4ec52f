// Expected values of optimisers and random ops are TensorFlow's.
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/ops/host_runtime.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/variable.h"
#include "tests/compiler/ops/op_harness.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using enum absl::StatusCode;

Tensor Parsed(absl::string_view text) { return ParseTensors(text)[0]; }

Tensor VariableOf(Tensor value) {
  auto variable = std::make_shared<Variable>("v");
  variable->Assign(std::move(value));
  return Tensor::FromObject(DType::kResource, variable);
}

Tensor ValueOf(const Tensor& handle) {
  return dynamic_cast<Variable&>(*handle.ObjectAt(0)).Read().value();
}

absl::StatusOr<Tensors> RunOn(const Tensor& handle, absl::string_view node,
                              absl::string_view others = "") {
  Tensors inputs = ParseTensors(others);
  inputs.insert(inputs.begin(), handle);
  return RunOp(node, inputs);
}

MATCHER_P(Gives, text, "") {
  const Tensors expected = ParseTensors(text);
  *result_listener << arg.status();
  return arg.ok() && std::ranges::equal(*arg, expected, Identical);
}

TEST(VariableOpsTest, AssignChecksTypeAndShape) {
  const Tensor v = RunOp("VariableV2 dtype=int32 shape=[2]", {}).value()[0];
  EXPECT_THAT(RunOn(v, "IsVariableInitialized dtype=int32"), Gives("bool[] {false}"));
  EXPECT_THAT(RunOn(v, "AssignAdd", "i32[2]"), StatusIs(kFailedPrecondition, "uninitialized"));
  EXPECT_THAT(RunOn(v, "Assign", "i32[3]"), StatusIs(kInvalidArgument, "shape [2]"));
  EXPECT_THAT(RunOn(v, "Assign validate_shape=false", "i32[3]"), IsOk());
  EXPECT_THAT(RunOn(v, "AssignVariableOp", "f32[3]"), StatusIs(kInvalidArgument, "holds int32"));
  EXPECT_THAT(RunOn(v, "AssignSub", "i32[]"), StatusIs(kInvalidArgument, "shape [3]"));
  EXPECT_THAT(RunOn(v, "VariableShape"), Gives("i32[1] {3}"));
  EXPECT_THAT(RunOn(v, "DestroyResourceOp"), IsOk());
  EXPECT_THAT(RunOn(v, "DestroyResourceOp ignore_lookup_error=false"), StatusIs(kNotFound));
}

TEST(VariableOpsTest, CountsUpToItsLimit) {
  const Tensor v = VariableOf(Parsed("i64[] {1}"));
  EXPECT_THAT(RunOn(v, "ResourceCountUpTo T=int64 limit=2"), Gives("i64[] {1}"));
  EXPECT_THAT(RunOn(v, "ResourceCountUpTo T=int64 limit=2"), StatusIs(kOutOfRange));
}

TEST(VariableOpsTest, UpdatesParts) {
  constexpr const char* kCases[][3] = {
      {"ScatterUpdate", "i32[2] {2 2}; i32[2,2]", "1 2 3 4 3 4"},
      {"ResourceScatterAdd", "i64[3] {2 0 2}; i32[3,2]", "4 6 3 4 11 14"},
      {"ScatterMul", "i32[1,2] {1 1}; i32[] {3}", "1 2 27 36 5 6"},
      {"ScatterDiv", "i32[] {2}; i32[2] {2 -3}", "1 2 3 4 2 -2"},
      {"ScatterNdMax", "i32[2,2] {0 1 2 0}; i32[2] {7 0}", "1 7 3 4 5 6"},
      {"ResourceScatterNdSub bad_indices_policy=IGNORE", "i32[2,1] {3 1}; i32[2,2]", "1 2 0 0 5 6"},
      {"StridedSliceAssign end_mask=1", "i32[1] {2}; i32[1]; i32[1] {-2}; i32[2,1] {8 9}",
       "9 9 3 4 8 8"},
  };
  for (const auto& [node, inputs, expected] : kCases) {
    const Tensor v = VariableOf(Parsed("i32[3,2]"));
    ASSERT_THAT(RunOn(v, node, inputs), IsOk());
    EXPECT_TRUE(Near(ValueOf(v), Parsed(absl::StrCat("i32[3,2] {", expected, "}")))) << node;
  }
  ExpectOp("InplaceAdd", "i32[3]; i32[2] {-1 5}; i32[2]", "i32[3] {1 2 6}");
}

TEST(VariableOpsTest, ARefusedUpdateChangesNothing) {
  const Tensor v = VariableOf(Parsed("i32[3]"));
  EXPECT_THAT(RunOn(v, "ScatterAdd", "i32[2] {0 3}; i32[2]"), StatusIs(kInvalidArgument, "got 3"));
  EXPECT_THAT(RunOn(v, "ScatterDiv", "i32[2]; i32[2] {2 0}"), StatusIs(kInvalidArgument, "zero"));
  EXPECT_THAT(RunOn(v, "ScatterAdd", "i32[2]; i32[3]"), StatusIs(kInvalidArgument, "shape [2]"));
  EXPECT_THAT(RunOn(v, "ScatterNdAdd", "i32[2]; i32[2]"), StatusIs(kInvalidArgument, "tuples"));
  EXPECT_TRUE(Near(ValueOf(v), Parsed("i32[3]")));
}

TEST(VariableOpsTest, GathersRowsAndStrings) {
  const Tensor v = VariableOf(Parsed("i32[2,3]"));
  EXPECT_THAT(RunOn(v, "ResourceGather dtype=int32 batch_dims=1", "i32[2,1] {2 0}"),
              Gives("i32[2,1] {3 4}"));
  EXPECT_THAT(RunOn(v, "ResourceGatherNd dtype=int32", "i32[1] {1}"), Gives("i32[3] {4 5 6}"));
  const Tensor words = VariableOf(Tensor::FromStrings({2}, {"kiln", "clay"}));
  ASSERT_THAT(RunOn(words, "ScatterUpdate", R"(i32[] {0}; string[] {"glaze"})"), IsOk());
  EXPECT_THAT(RunOn(words, "ResourceGather dtype=string", "i32[2] {1 0}"),
              Gives(R"(string[2] {"clay" "glaze"})"));
}

TEST(VariableOpsTest, WritesInPlaceUnlessASnapshotIsHeld) {
  const Tensor v = VariableOf(Parsed("f32[2]"));
  const auto bump = [&] { return RunOn(v, "ScatterAdd", "i32[] {0}; f32[] {1}"); };
  EXPECT_TRUE(ValueOf(v).is_weight());
  ASSERT_THAT(bump(), IsOk());
  EXPECT_FALSE(ValueOf(v).is_weight());

  const std::byte* address = ValueOf(v).data();
  ASSERT_THAT(bump(), IsOk());
  const Tensor snapshot = ValueOf(v);
  EXPECT_EQ(snapshot.data(), address);
  ASSERT_THAT(bump(), IsOk());
  EXPECT_TRUE(Near(snapshot, Parsed("f32[2] {3 2}")));
  EXPECT_TRUE(Near(ValueOf(v), Parsed("f32[2] {4 2}")));
}

TEST(VariableOpsTest, ConcurrentUpdatesAreWholeAndNoneIsLost) {
  constexpr int kRounds = 100;
  const auto filled = [](double x) {
    return MakeTensor(DType::kF32, {2, 512}, std::vector<double>(1024, x));
  };
  const Tensor a = VariableOf(filled(0));
  const Tensor b = VariableOf(filled(0));
  const Tensors constants = ParseTensors("f32[] {0}; f32[] {1}; i32[2] {1 0}");
  const auto& [zero, one, rows] = std::tie(constants[0], constants[1], constants[2]);
  // Each adds 1 to `a` or `b`. The optimisers, whose rate is 0, name the two in opposite orders.
  const std::pair<const char*, Tensors> updates[] = {
      {"AssignAdd", {a, filled(1)}},
      {"ScatterAdd", {b, rows, one}},
      {"ApplyMomentum", {b, a, zero, filled(1), one}},
      {"SparseApplyMomentum", {a, b, zero, filled(1), rows, one}},
  };
  std::atomic<int> running = std::size(updates);
  std::vector<std::jthread> threads;
  for (const auto& update : updates) {
    threads.emplace_back([&] {
      for (int i = 0; i < kRounds; ++i) EXPECT_THAT(RunOp(update.first, update.second), IsOk());
      --running;
    });
  }
  while (running > 0) {
    const Tensor snapshot = ValueOf(b);
    ASSERT_TRUE(Identical(snapshot, filled(snapshot.DoubleAt(0))));
  }
  EXPECT_TRUE(Near(ValueOf(a), filled(2 * kRounds)));
  EXPECT_TRUE(Near(ValueOf(b), filled(2 * kRounds)));
}

// A sparse op gets each row twice, and so takes two steps at once.
Tensors OptimizerInputs(const OpInfo& op, bool sparse) {
  Tensors inputs;
  for (double i = 0; const ArgSpec& arg : op.signature.inputs) {
    if (arg.name == "indices") {
      inputs.push_back(Parsed("i32[4] {1 0 0 1}"));
      continue;
    }
    if (arg.is_ref || arg.dtype == DType::kResource) {
      inputs.push_back(VariableOf(MakeTensor(DType::kF64, {2}, {0.4 + 0.1 * i, 0.2 + 0.1 * i})));
    } else if (arg.rank.max > 0) {
      inputs.push_back(Parsed(sparse ? "f64[4] {-1.5 0.5 0.5 -1.5}" : "f64[2] {0.5 -1.5}"));
    } else if (arg.name == "global_step") {
      inputs.push_back(Parsed("i64[] {3}"));
    } else {
      inputs.push_back(
          MakeTensor(DType::kF64, {}, {arg.name == "lr_power" ? -0.3 : 0.05 * (i + 1)}));
    }
    ++i;
  }
  return inputs;
}

TEST(OptimizerOpsTest, EveryFormTakesTheSameTwoSteps) {
  constexpr struct {
    const char* optimizer;
    double first;
    double second;
  } kCases[] = {
      {"AdaMax", 0.0527777778, 0.577960526},
      {"Adadelta", 0.165526674, 0.564653479},
      {"Adagrad", 0.23839746, 0.443598445},
      {"AdagradDA", -0.114389528, 0.181737823},
      {"AdagradV2", 0.267145204, 0.419324811},
      {"Adam", 0.0870125248, 0.593168571},
      {"AdamWithAmsgrad", 0.107897792, 0.633272469},
      {"AddSign", 0.3325, 0.4025},
      {"CenteredRMSProp", -0.358505769, 0.881485279},
      {"Ftrl", -0.251007096, 0.428253076},
      {"FtrlV2", -0.287162981, 0.380128588},
      {"GradientDescent", 0.3, 0.5},
      {"KerasMomentum", 0.3875, 0.8},
      {"Momentum", 0.2078125, 0.6921875},
      {"PowerSign", 0.242309336, 0.673071993},
      {"ProximalAdagrad", 0.156324733, 0.396933833},
      {"ProximalGradientDescent", 0.258266052, 0.454344483},
      {"RMSProp", -0.121167328, 0.502900402},
      {"Momentum use_nesterov=true", 0.201953125, 0.773046875},
      {"KerasMomentum use_nesterov=true", 0.246875, 0.8},
      {"Adam use_nesterov=true", 0.0870125248, 0.697573603},
      {"Adagrad update_slots=false", 0.187867966, 1.02158384},
      {"FtrlV2 multiply_linear_by_lr=true", -0.629009737, 0.202978768},
  };
  int forms = 0;
  for (const auto& [optimizer, first, second] : kCases) {
    for (const char* form : {"Apply", "ResourceApply", "SparseApply", "ResourceSparseApply"}) {
      const std::string node = absl::StrCat(form, optimizer);
      const OpInfo* op = FindOp(node.substr(0, node.find(' ')));
      if (op == nullptr) continue;
      const bool sparse = absl::StrContains(form, "Sparse");
      const Tensors inputs = OptimizerInputs(*op, sparse);
      for (int run = 0; run < (sparse ? 1 : 2); ++run) ASSERT_THAT(RunOp(node, inputs), IsOk());
      EXPECT_TRUE(Near(ValueOf(inputs[0]), MakeTensor(DType::kF64, {2}, {first, second}), 1e-8))
          << node;
      ++forms;
    }
  }
  EXPECT_EQ(forms, 73);
}

TEST(OptimizerOpsTest, RefusesBadInputs) {
  const Tensor v = VariableOf(Parsed("f32[2]"));
  const Tensor one = Parsed("f32[]");
  EXPECT_THAT(RunOn(v, "ApplyGradientDescent", "f32[]; f32[3]"),
              StatusIs(kInvalidArgument, "gradient of shape [2]"));
  EXPECT_THAT(RunOp("ApplyAdagrad", {v, v, one, ValueOf(v)}), StatusIs(kInvalidArgument, "twice"));
  EXPECT_THAT(RunOp("ApplyAdagrad", {v, VariableOf(one), one, ValueOf(v)}),
              StatusIs(kInvalidArgument, "one shape"));
  EXPECT_THAT(RunOp("ApplyProximalAdagrad",
                    {v, VariableOf(ValueOf(v)), Parsed("f32[] {0}"), one, one, ValueOf(v)}),
              StatusIs(kInvalidArgument, "lr to be positive"));
}

TEST(TableOpsTest, AnImmutableTableIsFilledOnce) {
  const Tensor table = RunOp("HashTableV2 key_dtype=int64 value_dtype=int32", {}).value()[0];
  const auto find = [&] { return RunOn(table, "LookupTableFindV2", "i64[1,3]; i32[] {-1}"); };
  EXPECT_THAT(find(), StatusIs(kFailedPrecondition, "not initialized"));
  EXPECT_THAT(RunOn(table, "InitializeTableV2", "i64[2] {3 3}; i32[2]"),
              StatusIs(kFailedPrecondition, "different values"));
  EXPECT_THAT(RunOn(table, "InitializeTableV2", "i64[2] {3 1}; i32[2]"), IsOk());
  EXPECT_THAT(RunOn(table, "InitializeTableV2", "i64[2] {3 1}; i32[2]"), IsOk());
  EXPECT_THAT(RunOn(table, "InitializeTableV2", "i64[3]; i32[3]"), StatusIs(kFailedPrecondition));
  EXPECT_THAT(RunOn(table, "LookupTableInsertV2", "i64[1]; i32[1]"), StatusIs(kInvalidArgument));
  EXPECT_THAT(find(), Gives("i32[1,3] {2 -1 1}"));
}

TEST(TableOpsTest, AMutableTableHoldsVectorsOfStrings) {
  const Tensor table =
      RunOp("MutableHashTableOfTensorsV2 key_dtype=int64 value_dtype=string value_shape=[2]", {})
          .value()[0];
  ASSERT_THAT(RunOn(table, "LookupTableInsertV2", R"(i64[2]; string[2,2] {"a" "" "b" "c"})"),
              IsOk());
  ASSERT_THAT(RunOn(table, "LookupTableRemoveV2", "i64[2] {2 7}"), IsOk());
  EXPECT_THAT(RunOn(table, "LookupTableSizeV2"), Gives("i64[] {1}"));
  EXPECT_THAT(RunOn(table, "LookupTableFindV2", R"(i64[2]; string[2,2] {"w" "x" "y" "z"})"),
              Gives(R"(string[2,2] {"a" "" "y" "z"})"));
}

TEST(TableOpsTest, ADenseTableTravelsAsBuckets) {
  const auto make = [] {
    return RunOp("AnonymousMutableDenseHashTable value_dtype=int32 initial_num_buckets=4",
                 ParseTensors("i64[] {-1}; i64[] {-2}"))
        .value()[0];
  };
  const Tensor table = make();
  EXPECT_THAT(RunOn(table, "LookupTableInsertV2", "i64[1] {-2}; i32[1]"),
              StatusIs(kInvalidArgument, "deleted_key"));
  ASSERT_THAT(RunOn(table, "LookupTableInsertV2", "i64[2] {1 5}; i32[2]"), IsOk());
  constexpr char kBuckets[] = "i64[4,1] {-1 1 5 -1}; i32[4,1] {0 1 2 0}";
  EXPECT_THAT(RunOn(table, "LookupTableExportV2 Tkeys=int64 Tvalues=int32"), Gives(kBuckets));
  const Tensor copy = make();
  ASSERT_THAT(RunOn(copy, "LookupTableImportV2", kBuckets), IsOk());
  EXPECT_THAT(RunOn(copy, "LookupTableFindV2", "i64[2] {5 0}; i32[] {9}"), Gives("i32[2] {2 9}"));
}

TEST(RandomOpsTest, StreamsEqualTensorFlows) {
  ExpectOp("RandomUniform dtype=float32 seed=1 seed2=2", "i32[1] {5}",
           "f32[5] {0.40639675 0.8575996 0.05539584 0.08587229 0.4121536}");
  ExpectOp("RandomUniform dtype=float64 seed=1 seed2=2", "i32[1] {3}",
           "f64[3] {0.2511744980841868 0.44316677020093853 0.2972296290781924}");
  ExpectOp("RandomUniform dtype=float16 seed=1 seed2=2", "i32[1] {2}", "f16[2] {0.2021 0.456}");
  ExpectOp("RandomStandardNormal dtype=float32 seed=1 seed2=2", "i32[1] {5}",
           "f32[5] {-1.0467793 0.8397046 1.2358364 2.0637853 0.3037427}");
  ExpectOp("TruncatedNormal dtype=float32 seed=1 seed2=2", "i32[1] {6}",
           "f32[6] {-1.0467793 0.8397046 1.2358364 0.3037427 0.38869092 1.2367047}");
  ExpectOp("TruncatedNormal dtype=float64 seed=1 seed2=2", "i32[1] {3}",
           "f64[3] {0.58105877128258 -1.557429113677359 -1.1295845092323191}");
  ExpectOp("RandomUniformInt seed=1 seed2=2", "i32[1] {5}; i64[] {-5}; i64[] {1000}",
           "i64[5] {374 36 412 741 103}");
  ExpectOp("RandomShuffle seed=1 seed2=2", "i32[7]", "i32[7] {6 7 5 3 2 1 4}");
  ExpectOp("Multinomial seed=1 seed2=2", "f32[2,3]; i32[] {4}", "i64[2,4] {1 2 1 1 2 2 2 2}");
  ExpectOp("StatelessRandomUniform", "i32[1] {3}; i32[2] {-4 5}",
           "f32[3] {0.47520268 0.15121925 0.47791898}");
  ExpectOp("StatelessRandomGetKeyCounter", "i32[2] {-4 5}",
           "u64[1] {17060823491075862595}; u64[2] {0 7397663587150729522}");
  ExpectOp("StatelessRandomNormalV2", "i32[1] {3}; u64[1] {7}; u64[2] {8 9}; i32[] {3}",
           "f32[3] {2.0747995 1.2075869 -0.029974947}");
  ExpectRefusal("RandomUniformInt", "i32[1]; i32[]; i32[]", "minval below maxval");
  ExpectRefusal("RandomUniform dtype=float32", "i32[1] {-1}", "-1");
}

TEST(RandomOpsTest, AGeneratorCarriesIntoItsHighWord) {
  const Tensor state = VariableOf(Parsed("i64[3] {-1 0 7}"));
  EXPECT_THAT(RunOn(state, "RngReadAndSkip", "i32[] {1}; u64[] {2}"), Gives("i64[3] {-1 0 7}"));
  EXPECT_TRUE(Near(ValueOf(state), Parsed("i64[3] {511 1 7}")));
}

}  // namespace
}  // namespace kiln

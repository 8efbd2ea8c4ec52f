#include <pthread.h>

#include <atomic>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "formats/npy.h"
#include "tests/server/jobs/job_fixture.h"

namespace kiln {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

using JobBatchesTest = JobFixture;

std::string Doubled(int first, int count) {
  std::string text;
  for (int n = first; n < first + count; ++n) absl::StrAppend(&text, "r", n, ",", 2 * n, "\n");
  return text;
}

TEST_F(JobBatchesTest, WritesEachRowOnceAndInOrder) {
  Write("in/a.csv", CountingCsv(0, 16));
  Write("in/b.csv", CountingCsv(16, 0));
  Write("in/c.csv", CountingCsv(16, 3));
  const Status job = RunJob();
  ASSERT_THAT(job, Succeeded());
  EXPECT_THAT(ReadFolder(), ElementsAre(Key("_SUCCESS"), Key("part-000000-000000000000.csv"),
                                        Key("part-000000-000000000008.csv"),
                                        Key("part-000002-000000000000.csv")));
  EXPECT_EQ(Body(), Doubled(0, 19));
  EXPECT_EQ(job.rows(), 19);
  EXPECT_EQ(job.parts(), 3);
  EXPECT_EQ(job.devices(0).rows() + job.devices(1).rows(), 19);
  EXPECT_NE(job.bottleneck(), "");
}

TEST_F(JobBatchesTest, ReadsArraysSideBySideIfOneIsNamedAfterAnInput) {
  const auto write = [&](const std::string& name, int64_t value) {
    const NpyBytes bytes = *EncodeNpy(Tensor::FromInts({DType::kI64, {1}}, {value}));
    Write(name, absl::StrCat(bytes.header, bytes.body.raw()));
  };
  spec_.set_inputs(0, Path("in"));
  spec_.set_output_format("csv");
  write("in/a.npy", 1);
  write("in/b.npy", 2);
  EXPECT_THAT(RunJob(), Succeeded());
  EXPECT_EQ(Body(), "2\n4\n");
  write("in/x.npy", 3);
  EXPECT_THAT(RunJob(), Succeeded());
  EXPECT_EQ(Body(), "1,2,6\n");
}

TEST_F(JobBatchesTest, TakesManySmallFilesAndOnlyEmptyOnes) {
  Write("in/0.csv", CountingCsv(0, 0));
  EXPECT_THAT(RunJob(), Succeeded());
  EXPECT_THAT(ReadFolder(), ElementsAre(Key("_SUCCESS")));
  for (int i = 0; i < 200; ++i) Write(absl::StrCat("in/", i, ".csv"), CountingCsv(3 * i, 3));
  EXPECT_THAT(RunJob(), Succeeded());
  EXPECT_EQ(Body(), Doubled(0, 600));
}

TEST_F(JobBatchesTest, ATunedSizeIsKeptAndGivesWhatTheSameGivenSizeDoes) {
  Write("in/a.csv", CountingCsv(0, 3000));
  spec_.clear_batch_size();
  spec_.clear_part_rows();
  const Status job = RunJob();
  ASSERT_THAT(job, Succeeded());
  Write("in/b.csv", CountingCsv(0, 5));
  EXPECT_EQ(RunJob().reused_rows(), 3000);
  spec_.set_batch_size(job.batch_size());
  EXPECT_EQ(ReadFolder(), Undisturbed());
}

TEST_F(JobBatchesTest, AModelThatMixesRowsNeedsASizeAndGetsConsecutiveGoodRows) {
  Write("model.pbtxt", BatchSumModel());
  Write("in/a.csv", "id,x\na,1\nb,oops\nc,2\nd,3\ne,4\nf,5\ng,?\nh,?\ni,6\nj,7\n");
  spec_.set_skip_bad_rows(true);
  spec_.clear_batch_size();
  const Status refusal = RunJob();
  EXPECT_THAT(refusal, Stopped(StatusCode::kFailedPrecondition, "--batch-size"));
  EXPECT_THAT(refusal.message(), HasSubstr("\"sum\""));
  spec_.set_batch_size(2);
  spec_.set_part_rows(2);
  EXPECT_EQ(RunJob().rejected_rows(), 3);
  EXPECT_EQ(Body(), "a,4\nc,5\nd,10\ne,11\nf,16\ni,17\nj,14\n");
}

TEST_F(JobBatchesTest, FixedBatchSizesAndScalarInputsWork) {
  Write("in/a.csv", CountingCsv(0, 10));
  spec_.clear_batch_size();
  for (const Dims& dims : {Dims{4}, Dims{1}, Dims{}}) {
    // In older graphs, an empty shape is an unknown one.
    Write("model.pbtxt", TimesModel(2, dims) + "versions { producer: 27 }");
    const Status job = RunJob();
    EXPECT_THAT(job, Succeeded());
    EXPECT_EQ(job.batch_size(), dims.empty() ? 1 : dims[0]);
    EXPECT_EQ(Body(), Doubled(0, 10));
  }
  spec_.set_batch_size(2);
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kInvalidArgument, "exactly 1"));
  spec_.clear_batch_size();
  Write("model.pbtxt", TimesModel(2, {int64_t{1} << 31}));
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kInvalidArgument, "at most 1048576"));
}

TEST_F(JobBatchesTest, AJobWithNoThreadFailsAndCanRunLater) {
  Write("in/a.csv", CountingCsv(0, 10));
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  pthread_setattr_default_np(&impossible);
  const Status starved = RunJob();
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&usual);
  pthread_attr_destroy(&impossible);
  EXPECT_THAT(starved, Stopped(StatusCode::kResourceExhausted, "no more threads"));
  EXPECT_THAT(RunJob(), Succeeded());
  EXPECT_EQ(Body(), Doubled(0, 10));
}

TEST_F(JobBatchesTest, AnOutputMayLoseTheAxisOfALoneRow) {
  Write("model.pbtxt", InputText("x", {-1, 1}) + NodeText("flat", "Squeeze", {"x"}) +
                           NodeText("y", "AddV2", {"flat", "flat"}));
  Write("in/a.csv", CountingCsv(0, 5));
  for (const int64_t batch : {4, 1}) {
    spec_.set_batch_size(batch);
    EXPECT_THAT(RunJob(), Succeeded());
    EXPECT_EQ(Body(), Doubled(0, 5));
  }
}

TEST_F(JobBatchesTest, ALoneRowGetsTheAnswerThatItWouldInABatch) {
  Write("model.pbtxt", InputText("x", {-1, 1, 2, 2}) + NodeText("square", "Squeeze", {"x"}) +
                           ConstText("axis", {}, {1}) + NodeText("sum", "Sum", {"square", "axis"}) +
                           ConstText("shape", {2}, {-1, 2}) +
                           NodeText("y", "Reshape", {"sum", "shape"}));
  Write("in/a.csv", "x_0,x_1,x_2,x_3\n1,2,3,4\n1,2,3,4\n1,2,3,4\n");
  spec_.set_part_rows(2);
  for (const int64_t batch : {0, 2}) {
    spec_.set_batch_size(batch);
    EXPECT_THAT(RunJob(), Succeeded());
    EXPECT_EQ(Body(), "4,6\n4,6\n4,6\n");
  }
}

TEST_F(JobBatchesTest, CountsEscapedNamesOnceForEachPart) {
  Write("in/a.csv", "=id,x\n=a,1\nb,2\nc,3\n");
  spec_.set_batch_size(1);
  spec_.set_part_rows(2);
  EXPECT_EQ(RunJob().escaped_cells(), 3);
  Write("in/a.csv", "=" + CountingCsv(0, 200));  // One part of several chunks.
  spec_.set_part_rows(1000);
  EXPECT_EQ(RunJob().escaped_cells(), 1);
}

TEST_F(JobBatchesTest, PadsForAGraphThatHasItsBatchSizeWrittenIntoIt) {
  Write("model.pbtxt", InputText("x", {4, 1}) + ConstText("shape", {1}, {4}) +
                           NodeText("flat", "Reshape", {"x", "shape"}) +
                           NodeText("y", "AddV2", {"flat", "flat"}));
  Write("in/a.csv", CountingCsv(0, 10));
  EXPECT_THAT(RunJob(), Succeeded());
  EXPECT_EQ(Body(), Doubled(0, 10));
}

TEST_F(JobBatchesTest, DoesNotPadWhereThatChangesTheAnswers) {
  Write("model.pbtxt", BatchSumModel(4));
  Write("in/a.csv", CountingCsv(0, 10));
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kFailedPrecondition, "the last batch has 2 rows"));
}

TEST_F(JobBatchesTest, AnInputWithADefaultNeedsNoColumn) {
  Write("model.pbtxt", InputText("x", {-1}) + ConstText("one", {1}, {100}) +
                           NodeText("b", "PlaceholderWithDefault", {"one"},
                                    AttrText("dtype", "type: DT_INT32") +
                                        AttrText("shape", "shape { dim { size: -1 } }")) +
                           NodeText("y", "AddV2", {"x", "b"}));
  Write("in/a.csv", "x\n1\n2\n");
  EXPECT_THAT(RunJob(), Succeeded());
  EXPECT_EQ(Body(), "101\n102\n");
  Write("in/a.csv", "x,b\n1,10\n2,20\n");
  EXPECT_THAT(RunJob(), Succeeded());
  EXPECT_EQ(Body(), "11\n22\n");
  Write("in/b.csv", "x\n1\n");
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kInvalidArgument, "optional input b"));
}

TEST_F(JobBatchesTest, RowsBecomeTheExamplesThatTheModelParses) {
  const auto constant = [](const std::string& name, const std::string& type,
                           const std::string& rest) {
    return NodeText(name, "Const", {},
                    AttrText("dtype", "type: " + type) +
                        AttrText("value", "tensor { dtype: " + type + " " + rest + " }"));
  };
  const std::string empty = "tensor_shape { dim { size: 0 } }";
  Write("model.pbtxt",
        InputText("examples", {-1}, "STRING") +
            NodeText("same", "Identity", {"examples"}, AttrText("T", "type: DT_STRING")) +
            constant("names", "DT_STRING", empty) +
            constant("key", "DT_STRING", "string_val: 'v'") +
            constant("default", "DT_FLOAT", empty) +
            NodeText("y", "ParseExample", {"same", "names", "key", "default"},
                     AttrText("Nsparse", "i: 0") + AttrText("Ndense", "i: 1") +
                         AttrText("sparse_types", "list {}") +
                         AttrText("Tdense", "list { type: DT_FLOAT }") +
                         AttrText("dense_shapes", "list { shape {} }")));
  Write("in/a.csv", "id,x\na,1.5\nb,2.5\n");
  (*spec_.mutable_bind())["v"] = "x";
  EXPECT_THAT(RunJob(), Succeeded());
  EXPECT_EQ(Body(), "a,1.5\nb,2.5\n");
}

TEST_F(JobBatchesTest, SubmissionRefusesWhatCannotWork) {
  Write("in/a.csv", CountingCsv(0, 10));
  Write("model.pbtxt", InputText("x", {-1}) + NodeText("y", "Frobnicate", {"x"}));
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kUnimplemented, "Frobnicate"));
  Write("model.pbtxt", BatchSumModel());
  spec_.add_fetches("sum");
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kInvalidArgument, "a row of output for each row"));
  spec_.clear_fetches();
  (*spec_.mutable_bind())["z"] = "x";
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kInvalidArgument, "no input \"z\", only x"));
  spec_.clear_bind();
  Write("in/a.csv", "id,x\na,one\n");
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kInvalidArgument, "a.csv, line 2"));
  spec_.set_skip_bad_rows(true);
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kInvalidArgument, "only bad rows"));
  EXPECT_TRUE(jobs_->List().empty());
  EXPECT_FALSE(std::filesystem::exists(Path("out")));
}

TEST_F(JobBatchesTest, ARowThatTheModelRefusesIsABadRow) {
  Write("model.pbtxt", LookupModel());
  Write("in/a.csv", "x\n0\n1\n2\n0\n1\n2\n0\n1\n2\n7\n0\n-1\n=bad\n1\n");
  spec_.set_part_rows(4);
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kInvalidArgument, "line 11: the model refused it"));
  spec_.set_skip_bad_rows(true);
  const Status job = RunJob();
  EXPECT_EQ(job.reused_rows(), 8);
  EXPECT_EQ(job.rejected_rows(), 3);
  EXPECT_EQ(Body(), "10\n11\n12\n10\n11\n12\n10\n11\n12\n10\n11\n");
  EXPECT_THAT(ReadFolder()["_rejects/rows-000000-000000000008.jsonl"], HasSubstr(R"("row":13,)"));
  EXPECT_THAT(ReadFolder()["_rejects/rows-000000-000000000012.jsonl"],
              HasSubstr(R"("text":"=bad")"));
  spec_.set_skip_bad_rows(false);
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kInvalidArgument, "line 11"));
  EXPECT_FALSE(ReadFolder().contains("_SUCCESS"));
}

TEST_F(JobBatchesTest, ADeviceThatFailsHandsItsBatchToAnother) {
  Write("in/a.csv", CountingCsv(0, 100));
  absl::Notification failed;
  std::atomic<int> runs = 0;
  std::atomic<int> failures = 0;
  spies_.before_run = [&](int device, const RunHooks&) {
    if (runs++ == 0) return absl::OkStatus();  // The first batch, at submission.
    if (device == 0) {
      failed.WaitForNotification();
      return absl::OkStatus();
    }
    if (failures++ == 0) failed.Notify();
    return absl::UnavailableError("on fire");
  };
  const Status job = RunJob();
  ASSERT_THAT(job, Succeeded());
  EXPECT_EQ(Body(), Doubled(0, 100));
  EXPECT_EQ(job.devices(0).rows(), 100);
  EXPECT_THAT(job.devices(1).error(), HasSubstr("on fire"));
}

TEST_F(JobBatchesTest, TheJobFailsWithItsLastDeviceAndCanBeResumed) {
  Write("in/a.csv", CountingCsv(0, 100));
  std::atomic<int> runs = 0;
  spies_.after_run = [&](int) {
    return ++runs > 10 ? absl::InternalError("no") : absl::OkStatus();
  };
  const Status job = RunJob();
  EXPECT_THAT(job, Stopped(StatusCode::kInternal, "every device has failed"));
  spies_.after_run = nullptr;
  ASSERT_THAT(jobs_->Resume(job.id()), IsOk());
  EXPECT_THAT(Await(job.id()), Succeeded());
  EXPECT_EQ(Body(), Doubled(0, 100));
}

TEST_F(JobBatchesTest, UsesOnlyTheDevicesThatItIsGiven) {
  Write("in/a.csv", CountingCsv(0, 20));
  spies_.after_run = [](int device) {
    EXPECT_EQ(device, 1);
    return absl::OkStatus();
  };
  spec_.add_devices("Device1");
  EXPECT_EQ(RunJob().devices(0).rows(), 20);
}

}  // namespace
}  // namespace kiln

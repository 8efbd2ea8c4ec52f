#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>

#include "formats/npy.h"
#include "server/rpc/daemon.h"
#include "tests/cli/cli_fixture.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

// head/y = -(x @ w). `picked` gathers from it, and `text` needs an op that does not exist.
constexpr char kModel[] = R"(
  node { name: "x" op: "Placeholder"
         attr { key: "dtype" value { type: DT_FLOAT } }
         attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
  node { name: "body/w" op: "Const"
         attr { key: "dtype" value { type: DT_FLOAT } }
         attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: [ 1, 10 ]
                                              tensor_shape { dim { size: 2 } dim { size: 1 } } } } } }
  node { name: "body/dot" op: "MatMul" input: [ "x", "body/w" ] device: "/device:GPU:0"
         attr { key: "T" value { type: DT_FLOAT } } }
  node { name: "head/y" op: "Neg" input: "body/dot" attr { key: "T" value { type: DT_FLOAT } } }
)";
constexpr char kMoreNodes[] = R"(
  node { name: "i" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
  node { name: "picked" op: "Gather" input: [ "head/y", "i" ]
         attr { key: "Tparams" value { type: DT_FLOAT } }
         attr { key: "Tindices" value { type: DT_INT32 } } }
  node { name: "odd" op: "Mystery" input: "x" }
  node { name: "text" op: "Identity" input: "odd" attr { key: "T" value { type: DT_STRING } } }
)";

class CliTest : public CliFixture {
 protected:
  CliTest() {
    std::ofstream(Path("model.pbtxt")) << kModel;
    std::ofstream(Path("more.pbtxt")) << kModel << kMoreNodes;
  }
};

constexpr char kPrinted[] =
    "head/y:0  float32[2,1]  from /device:CPU:0, cluster 0\n[[-21],\n [-43]]\n";

TEST_F(CliTest, PrintsTheOutputsOfALiteral) {
  EXPECT_EQ(Succeeds("run --feed 'x=[[1,2], [3,4]]' model.pbtxt"), kPrinted);
}

TEST_F(CliTest, PartitionWritesAGraphThatRunsAlike) {
  std::ofstream(Path("model.pbtxt"), std::ios::app) << R"(
    node { name: "axis" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
           attr { key: "value" value { tensor { dtype: DT_INT32 } } } }
    node { name: "halves" op: "Split" input: [ "axis", "head/y", "^head/check" ]
           attr { key: "T" value { type: DT_FLOAT } } attr { key: "num_split" value { i: 2 } } }
    node { name: "head/check" op: "CheckNumerics" input: "x"
           attr { key: "T" value { type: DT_FLOAT } } attr { key: "message" value { s: "odd" } } }
    node { name: "w" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "shape" value { shape {} } } })";
  Succeeds(
      "partition model.pbtxt --fetch halves:1 --place '*=Device0' --place 'head/*=Device1' "
      "--out split.pb");
  EXPECT_THAT(Read("stderr"), HasSubstr("clusters as functions: 4"));
  EXPECT_THAT(Read("split.pb"), HasSubstr("cluster_2"));
  const std::string run = "run split.pb --fetch halves:1 --feed ";
  EXPECT_THAT(Succeeds(run + "'x=[[1,2],[3,4]]'"), HasSubstr("[[-43]]"));
  Save("nan.npy", MakeTensor(DType::kF32, {2, 2}, {std::nan(""), 2, 3, 4}));
  ExpectFailure(run + "x=nan.npy", "odd : Tensor had NaN");
  ExpectFailure("partition model.pbtxt --fetch w --out no.pb", "reference variables");
  EXPECT_FALSE(std::filesystem::exists(Path("no.pb")));
}

TEST_F(CliTest, EngineFlagsReachTheEngine) {
  const std::string run = "run model.pbtxt --feed 'x=[[1,2],[3,4]]' ";
  EXPECT_EQ(Succeeds(run + "--interpret"), kPrinted);
  EXPECT_EQ(Succeeds(run + "--isa avx2 --threads 1 --disable-pass fold --dump ir"), kPrinted);
  EXPECT_FALSE(std::filesystem::is_empty(Path("ir")));
  EXPECT_THAT(Succeeds(run + "--devices cpu,cpu,cpu --place '*=Device2'"), HasSubstr("CPU:2"));
  ExpectFailure(run + "--isa mmx", "mmx");
  ExpectFailure(run + "--disable-pass fold,polish", "polish");
}

TEST_F(CliTest, ShortensLargeResults) {
  Save("x.npy", MakeTensor(DType::kF32, {2000, 2}, std::vector<double>(4000, 1)));
  EXPECT_THAT(Succeeds("run model.pbtxt --feed x=x.npy"),
              HasSubstr("\n[[-11],\n [-11],\n [-11],\n ...,\n [-11],\n [-11],\n [-11]]\n"));
}

TEST_F(CliTest, SavesResultsUnderTheNamesGiven) {
  const std::string run = "run model.pbtxt --feed 'x:0=[[1,2]]' --fetch head/y ";
  EXPECT_EQ(Succeeds(run + "--fetch body/dot:0 --out out.npz"), "");
  EXPECT_THAT(Read("out.npz"), AllOf(HasSubstr("head/y.npy"), HasSubstr("body/dot:0.npy")));
  Succeeds(run + "--out out.npy");
  ASSERT_OK_AND_ASSIGN(const Tensor saved, ReadNpyFile(Path("out.npy")));
  EXPECT_TRUE(Near(saved, MakeTensor(DType::kF32, {1, 1}, {-21})));
}

TEST_F(CliTest, ConvertsNumPysDefaultTypesWithANotice) {
  for (const DType dtype : {DType::kF64, DType::kI64}) {
    Save("x.npy", MakeTensor(dtype, {2, 2}, {1, 2, 3, 4}));
    const Outcome outcome = Kiln("run model.pbtxt --feed x=x.npy");
    EXPECT_EQ(outcome.out, kPrinted);
    EXPECT_THAT(outcome.err, HasSubstr(Name(dtype) + " to float32"));
  }
}

TEST_F(CliTest, RefusesConversionsThatLoseValues) {
  const std::string run = "run more.pbtxt --fetch picked ";
  for (const Tensor& index :
       {MakeTensor(DType::kI64, {}, {0x1p32}), MakeTensor(DType::kF64, {}, {0.5})}) {
    Save("i.npy", index);
    ExpectFailure(run + "--feed i=i.npy", "does not fit int32");
  }
  Save("x.npy", MakeTensor(DType::kF64, {1, 2}, {1, 1e300}));
  ExpectFailure(run + "--feed x=x.npy", "element 1");
  Save("x.npy", MakeTensor(DType::kU8, {1, 2}, {1, 2}));
  ExpectFailure(run + "--feed x=x.npy", "expected float32, got uint8");
}

TEST_F(CliTest, FeedsTheOutputOfAnUnsupportedOp) {
  EXPECT_THAT(Succeeds(R"(run more.pbtxt --feed 'odd=["a,b"]' --fetch text)"),
              HasSubstr(R"(["a,b"])"));
}

TEST_F(CliTest, AFailedRunLeavesTheOutputFileAlone) {
  std::ofstream(Path("out.npz")) << "precious";
  ExpectFailure(
      "run more.pbtxt --feed 'x=[[1,2]]' --feed i=5 --fetch head/y --fetch picked "
      "--out out.npz",
      "node \"picked\"");
  EXPECT_EQ(Read("out.npz"), "precious");
}

TEST_F(CliTest, ErrorsNameTheirCause) {
  const std::string run = "run model.pbtxt --feed 'x=[[1,2]]' ";
  ExpectFailure("run absent.pb", "absent.pb");
  ExpectFailure("run more.pbtxt --fetch picked", "--feed for x (float32[?,2]), i (int32[...])");
  ExpectFailure("run more.pbtxt", "UNIMPLEMENTED: node \"odd\" (Mystery)");
  ExpectFailure("run model.pbtxt --feed x", "NAME=VALUE");
  ExpectFailure("run model.pbtxt --feed z=1", "no node \"z\"");
  ExpectFailure("run model.pbtxt --feed x=absent.npy", "absent.npy");
  ExpectFailure("run model.pbtxt --feed 'x=[1,'", ".npy file or a JSON literal");
  ExpectFailure("run model.pbtxt --feed 'x=[[1,2,3]]'", "node \"body/dot\"");
  ExpectFailure(run + "--fetch nobody", "NOT_FOUND");
  ExpectFailure(run + "--place 'tail/*=Device0'", "matches no node");
  ExpectFailure(run + "--out absent/out.npz", "no directory absent");
  ExpectFailure(run + "--signature serve", "no signatures");
  ExpectFailure(run + "--timeout 0", "DEADLINE_EXCEEDED");
  ExpectFailure(run + ">/dev/full", "standard output");
}

TEST_F(CliTest, MisuseExitsWithTwo) {
  ExpectFailure("", "inspect", 2);
  ExpectFailure("walk", "walk", 2);
  ExpectFailure("run", "MODEL", 2);
  ExpectFailure("bench model.pbtxt --seconds -1", "seconds", 2);
  ExpectFailure("run model.pbtxt --server '' --threads 2", "--server", 2);
  EXPECT_THAT(Succeeds("run --help"), AllOf(HasSubstr("--feed"), HasSubstr("--devices")));
}

TEST_F(CliTest, BenchMakesUpFeedsAndPrintsOnlyJson) {
  const std::string bench = "bench --seconds 0 --json --out out.npy ";
  const Outcome outcome = Kiln(bench + "model.pbtxt");
  EXPECT_THAT(outcome.out, MatchesRegex(R"(\{"first_ms": [0-9.e-]+, "median_ms": [0-9.e-]+, )"
                                        R"("p99_ms": [0-9.e-]+, "runs": 1\})"
                                        "\n"));
  EXPECT_THAT(outcome.err, HasSubstr("made up a feed of float32[1,2] for x"));

  ExpectFailure(bench + "more.pbtxt --fetch picked", "the rank of i is unknown");
  Succeeds(bench + "more.pbtxt --fetch picked --shape i=3,4");
  EXPECT_EQ(ReadNpyFile(Path("out.npy")).value().dims(), (Dims{3, 4, 1}));
}

TEST_F(CliTest, Inspects) {
  EXPECT_EQ(Succeeds("inspect more.pbtxt"), R"(more.pbtxt: 8 nodes

Inputs:
  x:0  float32[?,2]
  i:0  int32[...]

Outputs:
  picked:0  float32 from Gather
  text:0    string from Identity, cannot run: it needs Mystery

Unsupported ops:
  Mystery  node "odd" (Mystery): this op is not supported
)");
}

TEST_F(CliTest, Explains) {
  EXPECT_EQ(Succeeds("explain model.pbtxt --place 'body/*=Device1' --place 'head/*=Device0'"),
            R"(Device0 (/device:CPU:0): 1 cluster
  cluster 1: 1 node
    nodes: head/y
    reads: body/dot:0
    yields: head/y:0
    apart from cluster 0: head/y needs body/dot, which is on Device1
Device1 (/device:CPU:1): 1 cluster
  cluster 0: 2 nodes
    nodes: body/w, body/dot
    reads: x:0
    yields: body/dot:0
)");
}

TEST_F(CliTest, UsesADaemon) {
  ASSERT_OK_AND_ASSIGN(const auto engine, Engine::Create({}));
  ASSERT_OK_AND_ASSIGN(const auto daemon, Daemon::Start(*engine, {.listen = "127.0.0.1:0"}));
  const std::string server = " --server " + daemon->address();
  const std::string run = "run model.pbtxt --feed 'x=[[1,2],[3,4]]'" + server;
  EXPECT_THAT(Succeeds("health" + server), HasSubstr("is serving"));
  EXPECT_EQ(Succeeds(run), kPrinted);
  EXPECT_THAT(Succeeds(run + " --place '*=Device1'"),
              AllOf(HasSubstr("CPU:1"), Not(HasSubstr("CPU:0"))));
  EXPECT_THAT(Succeeds("bench model.pbtxt --seconds 0" + server), HasSubstr("median"));
  ExpectFailure("run model.pbtxt --feed 'x=[[1,2,3]]'" + server, "node \"body/dot\"");

  daemon->Stop(absl::ZeroDuration());
  ExpectFailure("health --timeout 0.05" + server, "kiln: ");
}

}  // namespace
}  // namespace kiln

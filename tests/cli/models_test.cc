// SavedModels, MetaGraphs and `kiln check`.
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "formats/checkpoint.h"
#include "formats/npz.h"
#include "tests/cli/cli_fixture.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Shorthands for attributes, in the text below.
std::string Spell(absl::string_view text) {
  return absl::StrReplaceAll(
      text, {{"$T", R"(attr { key: "T" value { type: DT_FLOAT } })"},
             {"$float", R"(attr { key: "dtype" value { type: DT_FLOAT } })"},
             {"$string", R"(attr { key: "dtype" value { type: DT_STRING } })"},
             {"$floats", R"(attr { key: "dtypes" value { list { type: DT_FLOAT } } })"},
             {"$text(", R"(attr { key: "value" value { tensor { dtype: DT_STRING )"},
             {")$", "} } }"}});
}

// y = scale(x, w) + b. The checkpoint has w, and the init op reads b from an asset, which is
// another checkpoint. `batch` is an input that would otherwise come from an unsupported op.
constexpr char kMetaGraph[] = R"(
  meta_info_def { tags: "serve" stripped_op_list { op { name: "Mul" } } }
  graph_def {
    node { name: "x" op: "Placeholder" $float }
    node { name: "batch" op: "Pipeline" }
    node { name: "w" op: "VarHandleOp" $float attr { key: "shape" value { shape {} } } }
    node { name: "b" op: "VarHandleOp" $float attr { key: "shape" value { shape {} } } }
    node { name: "w/read" op: "ReadVariableOp" input: "w" $float }
    node { name: "b/read" op: "ReadVariableOp" input: "b" $float }
    node { name: "call" op: "scale" input: [ "x", "w/read" ] }
    node { name: "sum" op: "AddV2" input: [ "call", "b/read" ] $T }
    node { name: "negated" op: "Neg" input: "batch:1" $T }
    node { name: "odd" op: "strange" input: "x" }

    node { name: "prefix" op: "Const" $string $text(string_val: "model")$ }
    node { name: "asset" op: "Const" $string $text(string_val: "/home/author/bias")$ }
    node { name: "key" op: "Const" $string $text(tensor_shape { dim { size: 1 } } string_val: "v")$ }
    node { name: "whole" op: "Const" $string $text(tensor_shape { dim { size: 1 } })$ }
    node { name: "w/saved" op: "RestoreV2" input: [ "prefix", "key", "whole" ] $floats }
    node { name: "b/saved" op: "RestoreV2" input: [ "asset", "key", "whole" ] $floats }
    node { name: "restore" op: "AssignVariableOp" input: [ "w", "w/saved" ] $float }
    node { name: "init" op: "AssignVariableOp" input: [ "b", "b/saved" ] $float }
    node { name: "save" op: "SaveV2" input: [ "prefix", "key", "whole", "sum" ] $floats }
    node { name: "sources" op: "Placeholder" $string }
    node { name: "merge" op: "MergeV2Checkpoints" input: [ "sources", "prefix" ] }
    library {
      function {
        signature { name: "scale" input_arg { name: "a" type: DT_FLOAT }
                    input_arg { name: "b" type: DT_FLOAT } output_arg { name: "c" type: DT_FLOAT } }
        node_def { name: "mul" op: "Mul" input: [ "a", "b" ] $T }
        ret { key: "c" value: "mul:z:0" }
      }
      function {
        signature { name: "strange" input_arg { name: "a" type: DT_FLOAT }
                    output_arg { name: "c" type: DT_FLOAT } }
        node_def { name: "inner" op: "Mystery" input: "a" }
        node_def { name: "unused" op: "Enigma" }
        ret { key: "c" value: "inner:y:0" }
      }
    }
  }
  saver_def { filename_tensor_name: "prefix:0" restore_op_name: "restore" max_to_keep: 5 }
  collection_def { key: "legacy_init_op" value { node_list { value: "init" } } }
  collection_def { key: "other" value { any_list { value { [type.googleapis.com/a.B] { c: 1 } } } } }
  collection_def { key: "saved_model_assets" value { any_list { value {
    [type.googleapis.com/tensorflow.AssetFileDef] { tensor_info { name: "asset:0" } filename: "b" }
  } } } }
  signature_def { key: "serving_default" value {
    inputs { key: "in" value { name: "x:0" dtype: DT_FLOAT tensor_shape { dim { size: -1 } } } }
    outputs { key: "out" value { name: "sum:0" dtype: DT_FLOAT tensor_shape { dim { size: -1 } } } }
  } }
  signature_def { key: "piped" value {
    inputs { key: "rows" value { name: "batch:1" dtype: DT_FLOAT } }
    inputs { key: "in" value { name: "x:0" dtype: DT_FLOAT } }
    defaults { key: "in" value { dtype: DT_FLOAT float_val: 7 } }
    outputs { key: "echo" value { name: "x:0" dtype: DT_FLOAT } }
    outputs { key: "out" value { name: "negated:0" dtype: DT_FLOAT } }
  } }
  signature_def { key: "blocked" value {
    inputs { key: "in" value { name: "x:0" dtype: DT_FLOAT } }
    outputs { key: "out" value { name: "odd:0" dtype: DT_FLOAT } }
  } }
)";

// y = go ? sqrt(log(x)) : x.
constexpr char kBranches[] = R"(
  node { name: "x" op: "Placeholder" $float }
  node { name: "go" op: "Placeholder" attr { key: "dtype" value { type: DT_BOOL } } }
  node { name: "switch" op: "Switch" input: [ "x", "go" ] $T }
  node { name: "log" op: "Log" input: "switch:1" $T }
  node { name: "root" op: "Sqrt" input: "log" $T }
  node { name: "y" op: "Merge" input: [ "switch", "root" ] $T attr { key: "N" value { i: 2 } } }
  node { name: "nan" op: "IsNan" input: "y" $T }
)";

Tensor Floats(const std::vector<double>& values) {
  return MakeTensor(DType::kF32, {std::ssize(values)}, values);
}

class ModelsTest : public CliFixture {
 protected:
  ModelsTest() {
    WriteScalar("m/variables/variables", 3);
    WriteScalar("m/assets/b", 100);
    WriteModel(kMetaGraph);
  }

  void WriteScalar(const std::string& prefix, double value) const {
    FileAccess files;
    EXPECT_THAT(files.Grant(folder_, FileAccess::kWrite), IsOk());
    EXPECT_THAT(WriteCheckpoint(Path(prefix), {{"v", MakeTensor(DType::kF32, {}, {value})}}, files),
                IsOk());
  }
  void WriteModel(const std::string& meta_graph) const {
    std::ofstream(Path("m/saved_model.pbtxt"))
        << R"(saved_model_schema_version: 1 meta_graphs { meta_info_def { tags: [ "train", "gpu" ] }
              graph_def { node { name: "x" op: "NoOp" } } })"
        << "meta_graphs {" << Spell(meta_graph) << "}";
  }
};

TEST_F(ModelsTest, RunsASavedModelByItsKeys) {
  for (const std::string model : {"m", "m/", "m/saved_model.pbtxt --tags serve"}) {
    EXPECT_THAT(Succeeds("run --feed in=[1,2] " + model),
                AllOf(HasSubstr("out  float32[2]"), HasSubstr("[103, 106]")));
  }
  EXPECT_THAT(Succeeds("run m --feed x=[1] --fetch call:0"), HasSubstr("[3]"));
  EXPECT_THAT(Succeeds("run m --signature piped --feed rows=5"),
              AllOf(HasSubstr("\n7\n"), HasSubstr("\n-5\n")));
  EXPECT_THAT(Succeeds("explain m"), HasSubstr("call/mul"));
  Succeeds("bench m --seconds 0 --out out.npz");
  EXPECT_EQ(ReadNpzFile(Path("out.npz")).value().at(0).first, "out");
}

TEST_F(ModelsTest, RunsAMetaGraphWithItsCheckpoint) {
  std::ofstream(Path("m/c-5.meta")) << Spell(kMetaGraph);
  ExpectFailure("run m/c-5.meta --feed in=[1]", "NOT_FOUND: restoring the variables");
  WriteScalar("m/c-5", 4);
  EXPECT_THAT(Succeeds("run m/c-5.meta --feed in=[1]"), HasSubstr("[104]"));
  EXPECT_THAT(Succeeds("run m/c-5 --feed in=[1]"), HasSubstr("[104]"));
  ExpectFailure("run m/c-5.index", "give a .meta file");
}

TEST_F(ModelsTest, RestoresVariablesThatTheSaverMisses) {
  WriteModel(R"(
    meta_info_def { tags: "serve" }
    graph_def {
      node { name: "w" op: "VarHandleOp" $float attr { key: "shape" value { shape {} } } }
      node { name: "y" op: "StatefulPartitionedCall" input: "w"
             attr { key: "f" value { func { name: "read" } } } }
      node { name: "prefix" op: "Placeholder" $string }
      node { name: "restore" op: "NoOp" }
      library { function {
        signature { name: "read" input_arg { name: "a" type: DT_RESOURCE }
                    output_arg { name: "c" type: DT_FLOAT } }
        node_def { name: "value" op: "ReadVariableOp" input: "a" $float }
        ret { key: "c" value: "value:value:0" }
      } }
    }
    saver_def { filename_tensor_name: "prefix:0" restore_op_name: "restore" }
    object_graph_def { concrete_functions { key: "read" value { bound_inputs: 1 } } })");
  FileAccess files;
  ASSERT_THAT(files.Grant(folder_, FileAccess::kWrite), IsOk());
  // nodes {} nodes { attributes { name: "VARIABLE_VALUE" checkpoint_key: "k" } }
  const std::string objects = std::string{'\n', 0} + "\n\x15\x12\x13\n\x0eVARIABLE_VALUE\x1a\x01k";
  ASSERT_THAT(WriteCheckpoint(Path("m/variables/variables"),
                              {{"_CHECKPOINTABLE_OBJECT_GRAPH", Tensor::FromStrings({}, {objects})},
                               {"k", Floats({8, 9})}},
                              files),
              IsOk());
  EXPECT_THAT(Succeeds("run m --fetch y"), HasSubstr("[8, 9]"));
}

TEST_F(ModelsTest, ErrorsNameTheirCause) {
  ExpectFailure("run m", "--feed for in (float32[?])");
  ExpectFailure("run m --signature piped", "--feed for rows");
  ExpectFailure("run m --signature best", "only blocked, piped, serving_default");
  ExpectFailure("run m --fetch result", "the signature has only out");
  ExpectFailure("run m --signature blocked", "Mystery");
  ExpectFailure("run m --tags gpu", "there are {gpu,train}, {serve}");
  ExpectFailure("run m --tags train,gpu", "name a tensor with --fetch");
  ExpectFailure("run m --feed in=[1] --server 127.0.0.1:0", "only a GraphDef can be sent");
  ExpectFailure("run .", "such as ./m");
  for (const char* name : {"net.h5", "net.keras"}) {
    std::ofstream(Path(name)) << "x";
    ExpectFailure(absl::StrCat("run ", name), ".export(sys.argv[2])' '" + std::string(name));
  }
  std::ofstream(Path("m/variables/variables.data-00000-of-00001")) << "abcd";
  ExpectFailure("run m --feed in=[1]", "m/variables/variables is corrupt");
  fs::remove(Path("m/variables/variables.index"));
  ExpectFailure("run m --feed in=[1]", "m/variables/variables is partial");
  std::ofstream(Path("m/saved_model.pb")) << "\x08\x01\x12\x7f";
  ExpectFailure("run m", "truncated or damaged");
}

TEST_F(ModelsTest, ReadsOnlyItsFolderAndWritesOnlyWhereAllowed) {
  fs::create_directory(Path("new"));
  const auto saving = [](const char* prefix, const char* flags) {
    return absl::StrFormat(R"(run m --feed in=1 --target save --feed 'prefix="%s"' %s)", prefix,
                           flags);
  };
  ExpectFailure(saving("m/c", ""), "PERMISSION_DENIED");
  ExpectFailure(saving("new/../c", "--allow-files new"), "PERMISSION_DENIED");
  Succeeds(saving("new/temp/b", "--allow-files new"));
  Succeeds(R"(run m --target merge --feed 'sources=["new/temp/b"]' --feed 'prefix="new/b"' )"
           "--allow-files new");
  EXPECT_FALSE(fs::exists(Path("new/temp")));

  WriteModel(absl::StrReplaceAll(kMetaGraph, {{"filename: \"b\"", "filename: \"../../new/b\""}}));
  ExpectFailure("run m --feed in=[0]", "PERMISSION_DENIED: running the init op");
  EXPECT_THAT(Succeeds("run m --feed in=[0] --allow-files new"), HasSubstr("[103]"));
}

TEST_F(ModelsTest, InspectsSignaturesAndTheirFunctions) {
  EXPECT_THAT(Succeeds("inspect m"), testing::EndsWith(R"(
Signature blocked, cannot run: it needs Mystery:
  input   in   float32[...]
  output  out  float32[...]

Signature piped:
  input   in    float32[...], optional
  input   rows  float32[...]
  output  echo  float32[...]
  output  out   float32[...]

Signature serving_default:
  input   in   float32[?]
  output  out  float32[?]

On loading:
  restoring the variables: restore
  running the init op: init

Unsupported ops:
  Mystery  function strange: node "inner" (Mystery): this op is not supported
)"));
  EXPECT_THAT(Succeeds("inspect m --signature piped"), Not(HasSubstr("Mystery")));
}

TEST_F(ModelsTest, CheckFindsTheFirstNan) {
  std::ofstream(Path("g.pbtxt")) << Spell(kBranches);
  const std::string check = "check g.pbtxt --fetch nan --feed x=[2,0.5] ";
  EXPECT_EQ(Succeeds(check + "--feed go=false"),
            "NaN: none in 5 tensors\nInterpreter: no difference in 5 tensors\n");
  const Outcome outcome = Kiln(check + "--feed go=true --skip-interpreter");
  EXPECT_EQ(outcome.code, 1);
  EXPECT_EQ(outcome.out, R"(NaN: first at root:0 (Sqrt)
  NaN in 1 of 2 elements, first at [1]
  reads log:0: float32[2], from -0.693147 to 0.693147
  the results are not affected
)");
}

TEST_F(ModelsTest, CheckForgivesARareFlipExceptInAResult) {
  std::ofstream(Path("g.pbtxt")) << Spell(kBranches)
                                 << R"(node { name: "not" op: "LogicalNot" input: "nan" })";
  std::vector<double> flags(2000);
  flags[7] = 1;
  ASSERT_THAT(WriteNpzFile(Path("tf.npz"), {{"nan", MakeTensor(DType::kBool, {2000}, flags)}}),
              IsOk());
  const std::string check = "check g.pbtxt --shape x=2000 --feed go=false --against tf.npz ";
  Succeeds(check + "--fetch not");
  EXPECT_EQ(Kiln(check + "--fetch not --tolerance 1e-4").code, 1);
  EXPECT_THAT(Kiln(check + "--fetch nan").out, HasSubstr("first at [7]: expected true"));
}

TEST_F(ModelsTest, CheckFindsTheFirstDifference) {
  const auto check = [&](const std::vector<std::pair<std::string, Tensor>>& arrays) {
    EXPECT_THAT(WriteNpzFile(Path("tf.npz"), arrays), IsOk());
    const Outcome outcome = Kiln("check m --feed in=[1,2] --against tf.npz");
    return absl::StrCat(outcome.code, outcome.out, outcome.err);
  };
  EXPECT_THAT(check({{"out", Floats({103, 106.01})}, {"call/mul:0", Floats({3, 6})}}),
              AllOf(testing::StartsWith("0"), HasSubstr("tf.npz: no difference in 2 tensors")));
  EXPECT_THAT(check({{"out", Floats({103, 107})}, {"call/mul:0", Floats({3, 7})}}),
              AllOf(testing::StartsWith("1"),
                    HasSubstr("tf.npz: first at call/mul:0 (Mul)\n"
                              "  differs in 1 of 2 elements, first at [1]: expected 7, got 6\n")));
  EXPECT_THAT(check({{"sum", Floats({1})}}), HasSubstr("expected float32[1], got float32[2]"));
  EXPECT_THAT(check({{"x:0", Floats({1, 3})}, {"sum", Floats({1})}}), HasSubstr("x:0 (a feed)"));
  EXPECT_THAT(check({{"other", Floats({1})}}), HasSubstr("no key names a tensor"));
  ExpectFailure("check m --against m/saved_model.pbtxt", "Not a zip archive");
}

}  // namespace
}  // namespace kiln

#include "proto/graph_codec.h"

#include <filesystem>
#include <fstream>

#include "absl/strings/str_replace.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using absl::StatusCode;

// With the fields of real files that we do not declare.
constexpr char kText[] = R"(# A comment.
node {
  name: "x" op: "Placeholder"
  attr { key: "dtype" value { type: DT_FLOAT8_E5M2_REF } }
  experimental_debug_info { original_node_names: "x" }
  experimental_type { type_id: TFT_PRODUCT args { type_id: TFT_TENSOR } }
}
node {
  name: "c" op: "Const"
  attr { key: "value" value { tensor { dtype: DT_COMPLEX64 scomplex_val: -inf version_number: 0 } } }
  attr { key: "f" value { func { name: "g" attr { key: "T" value { placeholder: "T" } } } } }
}
library {
  function {
    signature { name: "g" input_arg { name: "a" type: DT_FLOAT } }
    node_def { name: "n" op: "Neg" attr { key: "k" value { list { i: [1, -2] f: -inf } } } }
    ret { key: "b" value: "n:y:0" }
  }
}
versions { producer: 27 min_consumer: 12 }
)";

std::string Binary(absl::string_view graph_def) {
  const absl::StatusOr<proto::GraphDef> graph = ParseGraphDef(graph_def);
  EXPECT_THAT(graph, IsOk());
  return graph.ok() ? SerializeGraphDef(*graph) : "";
}

TEST(GraphCodecTest, TextSkipsWhatWeDoNotRead) {
  ASSERT_OK_AND_ASSIGN(const proto::GraphDef graph, ParseGraphDef(kText));
  ASSERT_EQ(graph.node_size(), 2);
  EXPECT_EQ(graph.node(0).attr().at("dtype").type(), 124);
  EXPECT_EQ(graph.versions().producer(), 27);
}

TEST(GraphCodecTest, EveryFormOfAGraphReadsAlike) {
  const std::string binary = Binary(kText);
  EXPECT_EQ(Binary(binary), binary);
  EXPECT_EQ(Binary("\xef\xbb\xbf" + absl::StrReplaceAll(kText, {{"\n", "\r\n"}})), binary);
  const std::string debug_info = "\x2a\x03\x0a\x01x";
  const std::string version = "\x18\x05";
  EXPECT_EQ(Binary(debug_info + binary + version), binary);

  proto::GraphDef by_protobuf;
  ASSERT_TRUE(by_protobuf.ParseFromString(binary));
  EXPECT_EQ(by_protobuf.node(1).name(), "c");
}

TEST(GraphCodecTest, NoCutWithinAFieldGoesUnnoticed) {
  const std::string first = Binary("node { name: 'first' op: 'NoOp' }");
  for (const std::string& field :
       {Binary("node { name: 'b' op: 'Neg' input: 'first' }"), std::string("\x12\x03\x0a\x01x")}) {
    for (size_t size = 1; size < field.size(); ++size) {
      EXPECT_THAT(ParseGraphDef(first + field.substr(0, size)),
                  StatusIs(StatusCode::kInvalidArgument, "truncated"));
    }
  }
  EXPECT_THAT(ParseGraphDef(first + "\x12\x7f"),
              StatusIs(StatusCode::kInvalidArgument, "node \"first\""));
}

TEST(GraphCodecTest, SaysWhatIsWrongWithText) {
  const auto invalid = [](const char* text) {
    return StatusIs(StatusCode::kInvalidArgument, text);
  };
  EXPECT_THAT(ParseGraphDef("node {\n  name: 3 }"), invalid("line 2, column 9"));
  EXPECT_THAT(ParseGraphDef("node { attr { key: 'v' value { tensor { float_vals: 1 } } } }"),
              invalid("float_vals"));
  EXPECT_THAT(ParseGraphDef(""), invalid("no nodes"));
  EXPECT_THAT(ParseGraphDef("model_checkpoint_path: 'a'"), invalid("no nodes"));
  EXPECT_THAT(ParseGraphDef("\xff\xfen"), invalid("UTF-16"));
  std::string deep;
  for (int i = 0; i < 100'000; ++i) deep += "a {";
  EXPECT_THAT(ParseGraphDef(deep), invalid("too deep"));
}

TEST(GraphCodecTest, ReadsFilesWhateverTheirNames) {
  const std::string folder = testing::TempDir() + "kiln_graph_codec_test";
  std::filesystem::create_directories(folder);
  std::ofstream(folder + "/text.pb") << kText;
  std::ofstream(folder + "/binary.pbtxt") << Binary(kText);
  EXPECT_THAT(ReadGraphDef(folder + "/text.pb"), IsOk());
  EXPECT_THAT(ReadGraphDef(folder + "/binary.pbtxt"), IsOk());
  EXPECT_THAT(ReadGraphDef(folder + "/absent.pb"), StatusIs(StatusCode::kNotFound, "absent.pb"));
  EXPECT_THAT(ReadGraphDef(folder), StatusIs(StatusCode::kFailedPrecondition, "directory"));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace kiln

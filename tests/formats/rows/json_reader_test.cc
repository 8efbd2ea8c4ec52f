#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "formats/rows/example_wire.h"
#include "tests/formats/rows/binary_files.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class JsonReaderTest : public BinaryFilesTest {
 protected:
  JsonReaderTest() { options_.fields = {{"x", DType::kF32, {Dims{2}}}}; }

  std::string Read(absl::string_view text) {
    Write("a.jsonl", text);
    return Show("a.jsonl");
  }
};

TEST_F(JsonReaderTest, ReadsFilesAsPeopleSaveThem) {
  for (const char* text : {
           "{\"x\":[1,2.5]}\n{\"x\":[3,4]}\n",
           "\xef\xbb\xbf{\"x\":[1,2.5]}\r\n \r\n  { \"x\" : [ 3 , 4 ] }  ",
           "{\"X\":[true,25e-1]}\r{\"\\u0078\":[\"3\",4.0]}",
           "{\"x_0\":1,\"x_1\":2.5}\n{\"x_1\":4,\"x_0\":3}\n",
       }) {
    EXPECT_EQ(Read(text), "f32[2,2] 1, 2.5, 3, 4") << text;
  }
  EXPECT_EQ(Read(R"({"x":[NaN,-Infinity]})"), "f32[1,2] nan, -inf");
}

TEST_F(JsonReaderTest, KeepsOtherKeysAsTyped) {
  EXPECT_EQ(Read(R"({"a":1.50 ,"x":[1,2],"b":{"c": [1, {}], "d":"}"} ,"s":"\u00e9" })"
                 "\n"
                 R"({"e":[[],[1]],"x":[3,4],"a":123456789012345678901234567890,"s":null})"),
            R"(f32[2,2] 1, 2, 3, 4 | a=1.50; 123456789012345678901234567890)"
            R"( | b={"c": [1, {}], "d":"}"}; absent | s="\u00e9"; null | e=absent; [[],[1]])");
}

TEST_F(JsonReaderTest, RejectsBadRowsWithTheirReason) {
  const std::pair<std::string, const char*> cases[] = {
      {R"({"y":1})", R"(there is no column "x")"},
      {R"({})", R"(there is no column "x")"},
      {R"({"x":[1,null]})", R"(column "x": it is null)"},
      {R"({"x":[1]})", R"(column "x": input "x" takes 2 values a row, not 1)"},
      {R"({"x":[[1],[2]]})", R"(column "x": input "x" takes the shape [2], not [2,1])"},
      {R"({"x":[1,[2]]})", R"(column "x": its lists differ)"},
      {R"({"x":[1,{}]})", R"(column "x": it is an object)"},
      {R"({"x":[1,2],"x":[1,2]})", R"(it has the key "x" twice)"},
      {R"({"x":[1,2],"a":007})", R"(column "a": "007" is not valid JSON)"},
      {R"({"x":[1,2],"a":{"b":tru}})", R"(column "a": "tru" is not valid JSON)"},
      {R"({"x":[1,2],"a":"\q"})", R"(column "a": it is not valid JSON)"},
      {R"({"x":[1,2],})", "it is not valid JSON"},
      {R"({"x":[1,2]}{"x":[1,2]})", "more follows"},
      {R"({"x":[1,2)", "it is not one whole JSON object"},
      {"{\"x\":[1,2],\"a\":\"\xeb\"}", "it is not UTF-8"},
      {"{\"a\":" + std::string(5000, '[') + std::string(5000, ']') + "}",
       R"(column "a": it nests deeper than 100)"},
  };
  for (const auto& [row, reason] : cases) {
    EXPECT_THAT(Read(absl::StrCat("{\"x\":[1,2]}\n", row, "\n{\"x\":[3,4]}")),
                StartsWith(absl::StrCat("f32[2,2] 1, 2, 3, 4 | row 2: ", reason)));
  }
}

TEST_F(JsonReaderTest, SaysWhyAFileDoesNotFit) {
  EXPECT_THAT(Read("[\n{\n\"x\": [1, 2]\n}\n]"), HasSubstr("a.jsonl: line 1: it is not one whole"));
  options_.fields = {{"x", DType::kI32, {Dims{-1}}}};
  EXPECT_THAT(Read("{\"x\":[1]}\n{\"x\":[1,2]}"), HasSubstr("give --batch-size 1"));
  // A bad row's shape does not count.
  EXPECT_THAT(Read("{\"x\":[0.5]}\n{\"x\":[1,2]}\n{\"x\":[0.5]}"), StartsWith("i32[1,2] 1, 2 | "));
}

TEST_F(JsonReaderTest, BuildsExamples) {
  options_.fields = {{.name = "examples", .dtype = DType::kString, .is_example = true}};
  Write("a.jsonl", R"({"a":[1,2.5],"b":null,"c":"7"})");
  ASSERT_OK_AND_ASSIGN(const Rows rows, ReadAll("a.jsonl"));
  std::vector<ExampleEntry> entries;
  ASSERT_TRUE(SplitExample(rows.fields[0].StringAt(0), entries));
  ASSERT_EQ(entries.size(), 2);
  EXPECT_EQ(ShowTensor(*FeatureParser().Parse(entries[0].feature)), "f32[2] 1, 2.5");
  EXPECT_EQ(ShowTensor(*FeatureParser().Parse(entries[1].feature)), R"(string[1] "7")");

  std::string text;
  for (int i = 0; i < 1000; ++i) text += "{\"a\":1}\n";
  EXPECT_THAT(Read(text + R"({"a":1,"z":2})"),
              HasSubstr(R"(row 1001: column "z": the first rows)"));
  options_.fields[0].features = {{.name = "age", .dtype = DType::kF32, .optional = true}};
  EXPECT_THAT(Read(text), HasSubstr(R"(there is no column "age")"));
}

TEST_F(JsonReaderTest, Resumes) {
  std::string text;
  for (int i = 0; i < 9; ++i) absl::StrAppend(&text, "{\"x\":[", i, ",1],\"k", i % 4, "\":0}\n");
  Write("a.jsonl.zst", ZstdBytes(text));
  ExpectResumes("a.jsonl.zst", 2);
}

TEST_F(JsonReaderTest, AccountsForEveryDamagedRow) {
  std::mt19937 random(2);
  const std::string good = R"({"x":[1,2],"a":{"b":[[],"c\n",-1e5]},"d":[null,{"e":true}]})";
  std::string text = good;
  constexpr int kRows = 3000;
  for (int i = 1; i < kRows; ++i) {
    std::string row = good;
    for (int j = 0; j < 2; ++j) row[random() % row.size()] = good[random() % good.size()];
    absl::StrAppend(&text, "\n", row);
  }
  Write("a.jsonl", text);
  ASSERT_OK_AND_ASSIGN(const Rows rows, ReadAll("a.jsonl"));
  EXPECT_EQ(rows.count + rows.rejects.size(), kRows);
  // What passes through is whole, so the output is JSON too.
  WritePart(RowFormat::kJsonLines, rows.count, rows.others);
  options_.fields = {};
  EXPECT_EQ(ReadAll("out")->count, rows.count);
}

}  // namespace
}  // namespace kiln

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <string>

#include "tests/formats/rows/binary_files.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

std::string Encode(const WriteOptions& options, int64_t count, const std::vector<Column>& columns) {
  const absl::StatusOr<EncodedRows> rows = EncodeRows(options, count, columns);
  if (!rows.ok()) return rows.status().ToString();
  return FileHeader(options.format, rows->pieces[0], count) + rows->pieces[0].body;
}

TEST(TextWriterTest, WritesEveryKindOfColumn) {
  const std::vector<Column> columns = {
      {"id", Column::Kind::kText, {"007", "a,\"b\""}},
      {"j", Column::Kind::kJson, {R"("\u00e9")", {}}},
      {"k", Column::Kind::kJson, {"[1, 2]", "null"}},
      {"f", Column::Kind::kFeature, {"\x1a\x03\x0a\x01\x07", "\x1a\x04\x0a\x02\x07\x08"}},
      TensorColumn("y", MakeTensor(DType::kF32, {2, 2}, {0.1, -3, NAN, -INFINITY})),
      TensorColumn("s", Tensor::FromStrings({2, 1}, {"\xff", "\n"}))};
  EXPECT_EQ(Encode({RowFormat::kCsv}, 2, columns),
            "id,j,k,f,y_0,y_1,s\n"
            "007,\u00e9,\"[1, 2]\",7,0.1,-3,\"{\"\"b64\"\":\"\"/w==\"\"}\"\n"
            "\"a,\"\"b\"\"\",,,\"[7,8]\",NaN,-Infinity,\"\n\"\n");
  EXPECT_EQ(Encode({RowFormat::kJsonLines}, 2, columns),
            R"({"id":"007","j":"\u00e9","k":[1, 2],"f":[7],"y":[0.1,-3],"s":[{"b64":"/w=="}]})"
            "\n"
            R"({"id":"a,\"b\"","k":null,"f":[7,8],"y":["NaN","-Infinity"],"s":["\n"]})"
            "\n");
}

TEST(TextWriterTest, EscapesAndCountsFormulas) {
  const std::vector<Column> columns = {
      {"=a", Column::Kind::kText, {"=1+1", "@x", "\t-2+3", "+1 x", "-5", "-1,5e3", "-", "'=1"}}};
  EXPECT_EQ(Encode({RowFormat::kCsv}, 8, columns),
            "'=a\n'=1+1\n'@x\n\"'\t-2+3\"\n'+1 x\n-5\n\"-1,5e3\"\n-\n'=1\n");
  ASSERT_OK_AND_ASSIGN(const EncodedRows rows, EncodeRows({RowFormat::kCsv}, 8, columns));
  EXPECT_EQ(rows.escaped_cells, 4);
  EXPECT_EQ(rows.pieces[0].escaped_names, 1);
  EXPECT_EQ(Encode({RowFormat::kCsv, true}, 1, columns), "=a\n=1+1\n");
}

TEST(TextWriterTest, RenamesWhatClashesWithAnOutput) {
  std::vector<Column> columns;
  for (const char* name : {"y", "y_7", "a", "a", "a.1"}) {
    columns.push_back({name, Column::Kind::kText, {"0"}});
  }
  columns.push_back(TensorColumn("y", MakeTensor(DType::kI32, {1, 2}, {1, 2})));
  EXPECT_EQ(Encode({RowFormat::kCsv}, 1, columns),
            "input_y,input_y_7,a,a.1,a.1.1,y_0,y_1\n0,0,0,0,0,1,2\n");
}

class TextRoundTripTest : public BinaryFilesTest {
 protected:
  void ExpectReadsBack(const Tensor& values) {
    const int64_t count = values.dims()[0];
    const Column other{"y;|", Column::Kind::kText, std::vector<absl::string_view>(count, "")};
    options_.fields = {
        {"y", values.dtype(), {Dims(values.dims().begin() + 1, values.dims().end())}}};
    for (const WriteOptions& options : {WriteOptions{RowFormat::kJsonLines},
                                        {RowFormat::kCsv, false},
                                        {RowFormat::kCsv, true, {';', ','}},
                                        {RowFormat::kCsv, false, {',', ','}},
                                        {RowFormat::kCsv, false, {'\t', '.'}}}) {
      options_.own_output = {options.verbatim};
      const std::string name = "part." + Name(options.format);
      for (std::vector<Column> columns : {std::vector<Column>{}, {other}}) {
        columns.push_back(TensorColumn("y", values));
        Write(name, Encode(options, count, columns));
        ASSERT_OK_AND_ASSIGN(const Rows rows, ReadAll(name));
        EXPECT_TRUE(Near(rows.fields.at(0), values)) << Show(name);
      }
    }
  }
};

TEST_F(TextRoundTripTest, AnyNumberReadsBack) {
  std::mt19937 random(3);
  for (const DType dtype : {DType::kF32, DType::kF64, DType::kF16, DType::kBF16, DType::kI8,
                            DType::kU16, DType::kI32, DType::kI64, DType::kU64}) {
    ASSERT_OK_AND_ASSIGN(Tensor values, Tensor::Allocate({dtype, {100, 2, 3}}));
    for (int i = 0; i < values.bytes(); ++i) values.mutable_data()[i] = std::byte(random());
    ExpectReadsBack(values);
  }
  ExpectReadsBack(MakeTensor(DType::kF32, {4}, {1.234, -0.0, INFINITY, 1e-45}));
  ExpectReadsBack(MakeTensor(DType::kBool, {2, 1}, {1, 0}));
  ExpectReadsBack(MakeTensor(DType::kF32, {2, 0, 3}, {}));
}

TEST_F(TextRoundTripTest, AnyStringReadsBack) {
  const std::vector<std::string> texts = {"",         "",
                                          " a ",      "\"",
                                          "y",        "=1",
                                          "'=1",      "\r",
                                          "a\r\nb",   ";,\t",
                                          "\xff",     R"({"b64":"YQ=="})",
                                          {"\0a", 2}, "\xef\xbb\xbf\"",
                                          "\x1a",     "Total"};
  ExpectReadsBack(Tensor::FromStrings({16}, texts));
  ExpectReadsBack(Tensor::FromStrings({8, 2}, texts));
}

TEST_F(TextRoundTripTest, KeepsTheInputsPunctuation) {
  options_.fields = {{"n", DType::kF32, {Dims{}}}};
  Write("a.csv", "price;n\n2,50;3\n");
  ASSERT_OK_AND_ASSIGN(Rows rows, ReadAll("a.csv"));
  rows.others.push_back(TensorColumn("y", MakeTensor(DType::kF32, {1}, {0.5})));
  EXPECT_EQ(Encode({.format = RowFormat::kCsv, .style = rows.style}, 1, rows.others),
            "price;y\n2,50;0,5\n");
}

}  // namespace
}  // namespace kiln

#include "absl/strings/escaping.h"
#include "formats/rows/record_file.h"
#include "tests/formats/rows/binary_files.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using enum DType;
using testing::HasSubstr;

std::string Framed(absl::string_view payload) {
  std::string record;
  AppendRecord(payload, record);
  return record;
}

// One record, of a feature for each tensor.
std::string Record(const std::vector<std::pair<std::string, Tensor>>& features) {
  std::vector<Column> columns;
  for (const auto& [name, values] : features) {
    columns.push_back(TensorColumn(name, values.Reshaped({1, values.size()})));
  }
  return EncodeRows({RowFormat::kTfRecord}, 1, columns)->pieces[0].body;
}

Tensor Ints(const std::vector<double>& values) {
  return MakeTensor(kI64, {std::ssize(values)}, values);
}

using RecordRowsTest = BinaryFilesTest;

TEST_F(RecordRowsTest, WritesWhatTensorFlowWrites) {
  EXPECT_EQ(absl::BytesToHexString(Record({{"a", Ints({1, -1})},
                                           {"b", MakeTensor(kF32, {1}, {0.5})},
                                           {"c", Tensor::FromStrings({2}, {"x", ""})},
                                           {"d", Ints({})}})),
            "3e00000000000000d9d240e70a3c0a140a0161120f1a0d0a0b01ffffffffffffffffff010a0d0a01"
            "62120812060a040000003f0a0c0a016312070a050a01780a000a070a016412021a003807ae12");
}

TEST_F(RecordRowsTest, WritesCellsAsTypedAndWideNumbersAsText) {
  WritePart(RowFormat::kTfRecord, 2,
            {{"p", Column::Kind::kText, {"007", {}}},
             {"j", Column::Kind::kJson, {R"("a\tb")", "null"}},
             TensorColumn("p", MakeTensor(kF64, {2}, {0.1, 1e300}))});
  EXPECT_EQ(Show("out"), R"(input_p=string[1] "007"; absent | j=string[1] "a\tb"; absent | )"
                         R"(p=string[1] "0.1"; string[1] "1e+300")");
}

TEST_F(RecordRowsTest, BindsFeaturesInEveryCompression) {
  const std::string records =
      Record({{"I2", Ints({2})}, {"I1", Ints({1})}, {"id", Ints({7})}}) +
      Record({{"I1", MakeTensor(kF32, {1}, {0.5})}, {"I2", Ints({4})}, {"tags", Ints({8, 9})}});
  options_.fields = {{"dense", kF32, {Dims{2}}, "I1..I2"}};
  for (const std::string& bytes :
       {records, GzipBytes(records), ZlibBytes(records), ZstdBytes(records)}) {
    Write("a.tfrecord", bytes);
    EXPECT_EQ(Show("a.tfrecord"),
              "f32[2,2] 1, 2, 0.5, 4 | id=i64[1] 7; absent | tags=absent; i64[2] 8, 9");
    ExpectResumes("a.tfrecord", 1);
  }
}

TEST_F(RecordRowsTest, KeepsAFeatureThatComesLate) {
  std::string records;
  for (int i = 0; i < 9000; ++i) records += Record({{"x", Ints({1})}});
  Write("a.tfrecord", records + Record({{"x", Ints({2})}, {"late", Ints({3})}}));
  options_.fields = {{"x", kI64}};
  EXPECT_THAT(Show("a.tfrecord"), testing::EndsWith("absent; i64[1] 3"));
  ExpectResumes("a.tfrecord", 4000);
  options_.fields.push_back({.name = "late", .dtype = kI64, .optional = true});
  EXPECT_THAT(Show("a.tfrecord"), testing::HasSubstr("\"late\" is an input"));
}

TEST_F(RecordRowsTest, FeedsWholeRecordsToAString) {
  const std::string record = Record({{"inputs", Ints({1})}, {"id", Ints({7})}});
  Write("a.tfrecord", record + Framed("\xff"));
  options_.fields = {
      {.name = "inputs", .dtype = kString, .is_example = true, .features = {{"inputs", kI64}}}};
  EXPECT_EQ(Framed(ReadAll("a.tfrecord")->fields[0].StringAt(0)), record);
  EXPECT_THAT(Show("a.tfrecord"),
              testing::EndsWith("\" | id=i64[1] 7 | row 2: the record at offset 48 is not a "
                                "tf.Example"));
  options_.fields = {{"text", kString}};
  Write("a.tfrecord", Framed("one") + Framed(""));
  EXPECT_EQ(Show("a.tfrecord"), R"(string[2] "one", "")");
  Write("a.tfrecord", Record({{"text", Tensor::FromStrings({1}, {"two"})}}));
  EXPECT_EQ(Show("a.tfrecord"), R"(string[1] "two")");
}

TEST_F(RecordRowsTest, ALengthMayLookLikeCompression) {
  options_.fields = {{"text", kString}};
  for (const size_t length : {0x9c78, 0x088b1f}) {
    Write("a.tfrecord", Framed(std::string(length, '\xff')));
    EXPECT_EQ(ReadAll("a.tfrecord").value().fields[0].StringAt(0).size(), length);
  }
}

TEST_F(RecordRowsTest, SaysWhatIsWrongWithEachBadRow) {
  std::string corrupt = Record({{"x", Ints({1, 2})}});
  corrupt[20] ^= 1;
  Write("a.tfrecord", corrupt + Record({{"x", Ints({1})}}) + Record({{"x", Ints({3, 4})}}) +
                          Record({}) + Record({{"x", Ints({5, 300})}}));
  options_.fields = {{"x", kU8, {Dims{2}}}};
  EXPECT_EQ(Show("a.tfrecord"),
            "u8[1,2] 3, 4 | row 1: the record at offset 0 fails its checksum | "
            R"(row 2: column "x": expected 2 values, got 1 | )"
            R"(row 4: column "x": the record has no such feature | )"
            R"(row 5: column "x": 300 does not fit uint8)");
}

TEST_F(RecordRowsTest, DamagedFramingIsAnErrorWithItsOffset) {
  options_.fields = {{"text", kString}};
  const std::string first = Framed("abcd");
  for (size_t size = 1; size < first.size(); ++size) {
    Write("a.tfrecord", first + first.substr(0, size));
    EXPECT_EQ(Show("a.tfrecord"), "DATA_LOSS: a.tfrecord: the record at offset 20 is truncated");
  }
  Write("a.tfrecord", first + "\5" + first.substr(1) + first);
  EXPECT_THAT(Show("a.tfrecord"), HasSubstr("offset 20 has a corrupt length"));
  const std::string zipped = GzipBytes(first + first);
  Write("a.tfrecord", zipped.substr(0, zipped.size() - 4));
  EXPECT_THAT(Show("a.tfrecord"), HasSubstr("is truncated, in the record at offset 40"));
  Write("a.tfrecord", "a,b,c\n1,2,3\n4,5,6\n");
  EXPECT_THAT(Show("a.tfrecord"), HasSubstr("no TFRecord file"));
  Write("a.tfrecord", "");
  EXPECT_EQ(Show("a.tfrecord"), "");
}

}  // namespace
}  // namespace kiln

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "formats/rows/example_wire.h"
#include "formats/rows/plain_numbers.h"
#include "formats/rows/row_cutter.h"
#include "tests/formats/rows/binary_files.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

class CsvReaderTest : public BinaryFilesTest {
 protected:
  CsvReaderTest() {
    options_.fields = {{"x", DType::kF32, {Dims{}}}, {"n", DType::kI64, {Dims{}}}};
  }

  std::string Read(absl::string_view text) {
    Write("a.csv", text);
    return Show("a.csv");
  }
};

TEST_F(CsvReaderTest, ReadsFilesAsPeopleSaveThem) {
  for (const char* text : {
           "id,x,n\n007,1.5,3\nb,-2,1200\n",
           "\xef\xbb\xbfid,x,n\r\n007,1.5,3\r\nb,-2,1200",
           "id,x,n\r007,1.5,3\rb,-2,1200\r\x1a",
           "\xef\xbb\xbf\"id\",\"x\",\"n\"\n\"007\",\"1.5\",\"3\"\n\"\",\"\",\"\"\n\"b\",-2,1200\n",
           "id;x;n\n007;1,5;3\nb;-2;1.200\n",
           "id\tx\tn\n007\t1.5\t3\nb\t-2\t1200\n",
           "id|x|n\n007|1.5|3\nb|-2|1 200\n",
           "sep=:\nid:x:n\n007:1.5:3\nb:-2:1200\n",
           "id,x,n\n007,\"1,5\",3\nb,-2,1200\n",
           "id,x,n\n007,1.5,3.0\nb,\u22122,\"1,200\"\n",
           "id,x,n\n007,+15E-1,3\nb,-2.,1.2e3\n",
           "Sales; \"March\n,,\n# by x, n\nid,x,n\n007,1.5,3\nb,-2,1200\n",
           "Who,What,\nid,x,n\n007,1.5,3\nb,-2,1200\n",
           "\nid,x,n\n\n007,1.5,3\n  \n,,\nb,-2,1200\n,,\n\n",
           "id,x,n,\n007,1.5,3,\nb,-2,1200\n",
           "id,x,n\n007,1.5,3,\nb,-2,1200,\n",
           "id, x, n\n007, 1.5, 3\nb, \"-2\" , 1200 \n",
           "N ,id, X\n3,007,1.5\n1200,b,-2\n",
       }) {
    EXPECT_EQ(Read(text), "f32[2] 1.5, -2 | i64[2] 3, 1200 | id=007; b") << text;
  }
}

TEST(PlainNumbersTest, IntegersAgreeWithTheLibrary) {
  std::mt19937 random(5);
  for (int trial = 0; trial < 20000; ++trial) {
    char bytes[10];
    for (char& c : bytes) c = static_cast<char>(random() % 8 == 0 ? random() : '0' + random() % 10);
    const absl::string_view text(bytes, random() % 11);
    int32_t expected = 0;
    int32_t actual = 0;
    ASSERT_EQ(ParsePaddedInteger(text, actual), ParseWhole(text, expected)) << text;
    ASSERT_EQ(actual, expected) << text;
  }
}

TEST_F(CsvReaderTest, KeepsOtherColumnsAsTyped) {
  EXPECT_EQ(Read(",x,n,a,a,\n0,1,TRUE,\"b,\"\"c\"\"\r\nd\",5\" disk, e \n"),
            "f32[1] 1 | i64[1] 1 | =0 | a=b,\"c\"\r\nd | a=5\" disk | = e ");
}

TEST_F(CsvReaderTest, ASingleColumnHasNoSeparator) {
  options_.fields = {{"x", DType::kF32, {Dims{}}}};
  EXPECT_EQ(Read("x\n0,5\n2,25\n"), "f32[2] 0.5, 2.25");
  options_.fields = {{"text", DType::kString, {Dims{}}}};
  EXPECT_EQ(Read("text\na, b, c\n\"\"\n\"d\ne\"\n f, g \n"),
            R"(string[4] "a, b, c", "", "d\ne", "f, g")");
  EXPECT_EQ(Read("Text\nid,text\n1,a\n2,b\n"), R"(string[2] "a", "b" | id=1; 2)");
}

TEST_F(CsvReaderTest, AsksWhereANumberIsAmbiguous) {
  EXPECT_THAT(Read("x,n\n\"1,234\",1\n"),
              EndsWith(R"(row 2: column "x": "1,234" is 1234 with --decimal . and 1.234 with )"
                       "--decimal , so give one of them"));
  EXPECT_THAT(Read("x;n\n1.234;1\n"), HasSubstr(R"(row 2: column "x": "1.234" is 1.234 with)"));
  EXPECT_THAT(Read("x;n\n1;1.000\n"), HasSubstr(R"(row 2: column "n": "1.000" is 1.000 with)"));
  EXPECT_THAT(Read("x;n;version\n1.234;1;2,5\n"), HasSubstr("--decimal"));
  EXPECT_THAT(Read("x;n\n0,5;1\n1,5;1\n2.5;1\n"), HasSubstr(R"(row 4: column "x": "2.5" is not)"));
  EXPECT_EQ(Read("x,n\n1.234,1\n"), "f32[1] 1.234 | i64[1] 1");
  options_.decimal = ',';
  EXPECT_EQ(Read("x;n\n1.234;1\n"), "f32[1] 1234 | i64[1] 1");
}

TEST_F(CsvReaderTest, RejectsBadRowsWithTheirReason) {
  const std::pair<const char*, const char*> cases[] = {
      {"a,,1", R"(column "x": it is empty, but needs a number or NaN)"},
      {"a,n/a,1", R"(column "x": "n/a" is not a number)"},
      {"a,1e39,1", R"(column "x": "1e39" is not a number that float32 can hold)"},
      {"a,1,2.5", R"(column "n": "2.5" is not a whole number that int64 can hold)"},
      {"a,1,9223372036854775808", R"(column "n": "9223372036854775808" is not a whole)"},
      {"a,1", R"(it has 2 of the header's 3 cells, and ends before column "n")"},
      {"a,1,5,", "it has 4 cells, but the header has 3"},
      {"a,b,1,2", "it has 4 cells, but the header has 3"},
      {"\"a,1,2", R"(column "id": its quote is never closed)"},
      {"\"a\" b,1,2", R"(column "id": text follows its closing quote)"},
      {"Zo\xeb,1,2", R"(column "id": it is not UTF-8; give the file's --encoding)"},
      {"id,x,n", "it repeats the header"},
  };
  for (const auto& [row, reason] : cases) {
    EXPECT_THAT(Read(absl::StrCat("id,x,n\n\"p\np\",0.5,1\n", row, "\nq,2,2\n\"r\",3,3\n")),
                StartsWith(absl::StrCat(
                    "f32[3] 0.5, 2, 3 | i64[3] 1, 2, 3 | id=p\np; q; r | row 4: ", reason)));
    EXPECT_EQ(ReadAll("a.csv")->rejects.at(0).text, row);
  }
}

TEST_F(CsvReaderTest, RejectsRowsThatAreNotData) {
  EXPECT_THAT(Read("id,x,n,note\nTotal,1,1,\nTotal,1,1,\n"),
              EndsWith("id=Total | note= | row 3: it looks like a total of the rows above it"));
  EXPECT_THAT(Read("x,n,a,b\n1,1,a,\"b\n2,2,a,5\"\n"), HasSubstr("row 2: a stray quote"));
}

TEST_F(CsvReaderTest, SaysWhyAFileDoesNotFit) {
  EXPECT_THAT(Read("Title\nid,y,n\n1,2,3\n"),
              HasSubstr(R"(a.csv: line 2: there is no column "x" among "id", "y", "n"; name)"));
  EXPECT_THAT(Read("x,n,x\n1,2,3\n"), HasSubstr(R"(could be column 1 ("x") or column 3 ("x"))"));
  EXPECT_THAT(Read("1,2\n3,4\n"), HasSubstr("needs a header row"));
  EXPECT_THAT(Read("x:n\n1:2\n"), HasSubstr("--separator"));
  EXPECT_THAT(Read("\n"), HasSubstr("a.csv is empty"));
  EXPECT_THAT(Read("x,n\n" + std::string(kMaxTextRowBytes + 1, '1')),
              HasSubstr("line 2 is longer than the limit of 64 MiB"));
  options_.fields = {{"x", DType::kF32, {Dims{3}}, "a..b"}};
  EXPECT_THAT(Read("a,b\n1,2\n"), HasSubstr(R"(input "x" takes 3 values a row, not 2)"));
}

TEST_F(CsvReaderTest, DecodesOnlyWhenAsked) {
  const std::string utf16("\xff\xfex\0,\0n\0,\0\xeb\0\n\0001\0,\0002\0,\0003\0", 24);
  EXPECT_THAT(Read(utf16), HasSubstr("--encoding"));
  options_.encoding = "utf-16";
  EXPECT_EQ(Read(utf16), "f32[1] 1 | i64[1] 2 | \u00eb=3");
  options_.encoding = "windows-1252";
  EXPECT_EQ(Read("x,n,a\n1,2,\x80\n"), "f32[1] 1 | i64[1] 2 | a=\u20ac");
  EXPECT_THAT(Read("x,n,a\n1,2,\x81\n"), HasSubstr("line 2 is not windows-1252 text"));
  options_.encoding = "runes";
  EXPECT_THAT(Read("x,n\n"), HasSubstr("--encoding runes is unknown"));
}

std::string ShowExample(absl::string_view example) {
  std::vector<ExampleEntry> entries;
  EXPECT_TRUE(SplitExample(example, entries));
  FeatureParser parser;
  return absl::StrJoin(entries, "; ", [&](std::string* out, const ExampleEntry& entry) {
    absl::StrAppend(out, entry.name, " ", ShowTensor(*parser.Parse(entry.feature)));
  });
}

TEST_F(CsvReaderTest, BuildsExamples) {
  options_.fields = {{.name = "examples", .dtype = DType::kString, .is_example = true}};
  Write("a.csv", "id;Age;tag\n1;3;a\n2;0,5;\n");
  ASSERT_OK_AND_ASSIGN(Rows rows, ReadAll("a.csv"));
  EXPECT_EQ(ShowExample(rows.fields[0].StringAt(0)),
            R"(Age f32[1] 3; id i64[1] 1; tag string[1] "a")");
  EXPECT_EQ(rows.others.size(), 3);

  options_.fields[0].features = {
      {.name = "age", .dtype = DType::kF32, .shape = {Dims{}}},
      {.name = "tag", .dtype = DType::kString, .shape = {Dims{-1}}, .optional = true}};
  ASSERT_OK_AND_ASSIGN(rows, ReadAll("a.csv"));
  EXPECT_EQ(ShowExample(rows.fields[0].StringAt(0)), R"(age f32[1] 3; tag string[1] "a")");
  EXPECT_EQ(ShowExample(rows.fields[0].StringAt(1)), "age f32[1] 0.5");
  EXPECT_EQ(rows.others.size(), 1);

  options_.fields[0].features[0].optional = true;
  EXPECT_THAT(Read("a,b\n1,2\n"), HasSubstr(R"(there is no column "age")"));
}

// The file is many buffers long, so line ends and quotes fall on their edges.
TEST_F(CsvReaderTest, ResumesAnywhereWithTheSameValues) {
  std::mt19937 random(1);
  std::string text = "Title\r\nx;n;note\r\n0,5;0;\r\n";
  constexpr int kRows = 30000;
  constexpr const char* kNotes[] = {"a", "\"b\r\n\"\"c\"\"\"", "\"\"", "d\r\n;;", "\"e;\" "};
  for (int i = 1; i < kRows; ++i)
    absl::StrAppend(&text, "1,250;", i, ";", kNotes[random() % 5], "\r\n");
  Write("a.csv", text);
  Write("a.csv.gz", GzipBytes(text));
  for (const char* name : {"a.csv", "a.csv.gz"}) {
    RowCursor cursor;
    for (int64_t done = 0; done < kRows;) {
      ASSERT_OK_AND_ASSIGN(const auto reader, Open(name, cursor));
      ASSERT_OK_AND_ASSIGN(const auto chunk, reader->Next(1 + random() % 12000));
      ASSERT_OK_AND_ASSIGN(const Rows rows, chunk->Parse());
      ASSERT_EQ(rows.count, chunk->size());
      EXPECT_EQ(rows.numbers[0],
                done == 0 ? 3 : 1 + std::count(&text[0], &text[cursor.offset], '\n'));
      for (int64_t i = 0; i < rows.count; ++i, ++done) {
        ASSERT_EQ(rows.fields[0].DoubleAt(i), done == 0 ? 0.5 : 1.25);
        ASSERT_EQ(rows.fields[1].IntAt(i), done);
      }
      cursor = reader->cursor();
      EXPECT_EQ(reader->fraction() == 1, done == kRows);
    }
  }
}

}  // namespace
}  // namespace kiln

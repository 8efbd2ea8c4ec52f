// What the formats share: finding files, decompressing them and binding their columns.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <random>
#include <string>

#include "absl/strings/str_join.h"
#include "formats/rows/byte_stream.h"
#include "formats/rows/column_names.h"
#include "tests/formats/rows/binary_files.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using absl::StatusCode;
using testing::HasSubstr;

class InputsTest : public BinaryFilesTest {
 protected:
  InputsTest() { EXPECT_THAT(granted_.Grant(Path(""), FileAccess::kRead), IsOk()); }

  std::string List(std::vector<std::string> patterns, std::optional<RowFormat> format = {}) {
    for (std::string& pattern : patterns) pattern = Path(pattern);
    const auto inputs = FindInputs(patterns, format, granted_);
    if (!inputs.ok()) return inputs.status().ToString();
    return absl::StrJoin(*inputs, " ", [&](std::string* out, const RowInput& input) {
      out->append(input.name.substr(Path("").size()));
    });
  }

  absl::StatusOr<std::unique_ptr<ByteStream>> Stream(absl::string_view bytes) {
    Write("bytes", bytes);
    return ByteStream::Open(Path("bytes"), granted_);
  }

  FileAccess granted_;
};

TEST_F(InputsTest, FindsEachFileOnceInNaturalOrder) {
  for (const char* name :
       {"d/10.csv", "d/9.CSV.gz", "d/s/1.tsv", "d/.1.csv", "d/_SUCCESS", "d/README.txt",
        "d/_rejects/rows.jsonl", "e/part-0", "e/_SUCCESS", "[1].csv", "b.jsonl"}) {
    Write(name, "");
  }
  EXPECT_EQ(List({"d"}), "d/9.CSV.gz d/10.csv d/s/1.tsv");
  EXPECT_EQ(List({"[1].csv", "d/1*", "./d/*.csv"}), "[1].csv d/10.csv");
  EXPECT_EQ(List({"e"}, RowFormat::kCsv), "e/part-0");
  EXPECT_THAT(List({"e"}), HasSubstr("--input-format"));
  EXPECT_THAT(List({"e/part-0"}), HasSubstr("--input-format"));
  EXPECT_THAT(List({"d", "b.jsonl"}), HasSubstr("a job reads one format"));
  EXPECT_THAT(List({"*.npy"}), HasSubstr("no file matches"));
}

TEST_F(InputsTest, DoesNotPassOverDataThatItCannotDecompress) {
  for (const char* name : {"d/a.csv", "d/sources.tar.xz"}) Write(name, "");
  EXPECT_EQ(List({"d"}), "d/a.csv");
  Write("d/b.csv.bz2", "");
  EXPECT_THAT(List({"d"}), HasSubstr("b.csv.bz2: a job decompresses only gzip and zstd"));
}

TEST_F(InputsTest, FindsNothingOutsideTheGrantedFolders) {
  Write("in/a.csv", "");
  Write("out/b.csv", "");
  granted_ = {};
  ASSERT_THAT(granted_.Grant(Path("in"), FileAccess::kRead), IsOk());
  std::filesystem::create_directory_symlink(Path("out"), Path("in/link"));
  EXPECT_EQ(List({"in"}), "in/a.csv");
  for (const char* pattern : {"out", "out/*", "in/link", "in/*/*"}) {
    EXPECT_THAT(List({pattern}), HasSubstr("PERMISSION_DENIED"));
    EXPECT_THAT(List({pattern}), testing::Not(HasSubstr("b.csv")));
  }
}

TEST_F(InputsTest, DecompressesEveryMemberAndSeeks) {
  std::mt19937 random(4);
  std::string half(400000, 0);
  for (char& c : half) c = static_cast<char>(random() % 64);
  const std::string whole = half + half;
  for (const std::string& bytes :
       {whole, GzipBytes(half) + GzipBytes(half), ZstdBytes(half) + ZstdBytes(half)}) {
    ASSERT_OK_AND_ASSIGN(const auto stream, Stream(bytes));
    for (const int64_t offset : {0, 500000, 7}) {
      std::string rest(whole.size(), 0);
      ASSERT_THAT(stream->Seek(offset), IsOk());
      rest.resize(stream->Read(std::ssize(rest), rest.data()).value());
      EXPECT_TRUE(rest == whole.substr(offset));
      EXPECT_EQ(stream->fraction(), 1);
    }
    EXPECT_THAT(stream->Seek(std::ssize(whole) + 1), StatusIs(StatusCode::kDataLoss));
  }
}

TEST_F(InputsTest, ReportsCompressedDataThatIsCutShort) {
  for (const std::string& bytes : {GzipBytes("x\n1\n"), ZstdBytes("x\n1\n")}) {
    for (size_t size = 4; size < bytes.size(); ++size) {
      ASSERT_OK_AND_ASSIGN(const auto stream, Stream(bytes.substr(0, size)));
      char text[8];
      EXPECT_THAT(stream->Read(8, text), StatusIs(StatusCode::kDataLoss, "bytes is truncated"));
    }
  }
}

TEST(ColumnNamesTest, BindsNamesListsAndRanges) {
  const ColumnNames names({"I2", "I1", "note", "I3", "Unit Price", "a,b", "v_0", "v_1", "id", "ID",
                           "\u00c9t\u00e9", "c09", "c10"});
  const auto bind = [&](const char* name, const char* columns) {
    const auto bound = names.Bind({.name = name, .columns = columns});
    return bound.ok() ? absl::StrJoin(*bound, " ") : std::string(bound.status().message());
  };
  EXPECT_EQ(bind("unit_price", ""), "4");
  EXPECT_EQ(bind("e\u0301te\u0301", ""), "10");
  EXPECT_EQ(bind("v:0", ""), "6 7");
  EXPECT_EQ(bind("ID", ""), "9");
  EXPECT_EQ(bind("x", "i1..i3"), "1 0 3");
  EXPECT_EQ(bind("x", "c09..c10, note..unit price"), "11 12 2 3 4");
  EXPECT_EQ(bind("x", "a,b"), "5");
  EXPECT_THAT(bind("Id", ""), HasSubstr(R"(could be column 9 ("id") or column 10 ("ID"))"));
  EXPECT_THAT(bind("x", "I1..I2000000000"), HasSubstr(R"(there is no column "I4")"));
  EXPECT_THAT(bind("x", "I3..I1"), HasSubstr("runs backwards"));
  EXPECT_THAT(bind("x", ""), HasSubstr("--bind x="));
}

TEST(SelectRowsTest, KeepsFieldsCellsAndNumbersTogether) {
  const Rows kept = SelectRows({.count = 3,
                                .fields = {Tensor::FromStrings({3}, {"a", "b", "c"}), Tensor()},
                                .others = {{"id", Column::Kind::kText, {"1", "2", "3"}}},
                                .numbers = {2, 4, 6}},
                               {0, 2});
  EXPECT_EQ(ShowTensor(kept.fields[0]), R"(string[2] "a", "c")");
  EXPECT_FALSE(kept.fields[1].has_value());
  EXPECT_THAT(kept.others[0].cells, testing::ElementsAre("1", "3"));
  EXPECT_THAT(kept.numbers, testing::ElementsAre(2, 6));
}

}  // namespace
}  // namespace kiln

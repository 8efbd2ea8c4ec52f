#include "formats/checkpoint.h"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "absl/strings/escaping.h"
#include "formats/byte_coding.h"
#include "formats/crc32c.h"
#include "formats/sorted_table.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

Tensor Ints(Dims dims, const std::vector<double>& values) {
  return MakeTensor(DType::kI32, std::move(dims), values);
}

TensorSlice Slice(absl::string_view text) { return ParseShapeAndSlice(text).value(); }

// Under a fresh root, "rw" may be written, "ro" may be read, and "out" is not granted.
class CheckpointTest : public testing::Test {
 protected:
  CheckpointTest() {
    KILN_CHECK(mkdtemp(root_.data()) != nullptr);
    for (const char* folder : {"rw", "ro", "out"}) fs::create_directory(Path(folder));
    KILN_CHECK(files_.Grant(Path("rw"), FileAccess::kWrite).ok());
    KILN_CHECK(files_.Grant(Path("ro"), FileAccess::kRead).ok());
    KILN_CHECK(all_.Grant(root_, FileAccess::kWrite).ok());
  }
  ~CheckpointTest() override { fs::remove_all(root_); }

  std::string Path(const std::string& name) const { return root_ + "/" + name; }
  std::string Bytes(const std::string& name) const {
    return (std::ostringstream() << std::ifstream(Path(name)).rdbuf()).str();
  }
  std::set<std::string> List(const std::string& folder) const {
    std::set<std::string> names;
    for (const auto& file : fs::directory_iterator(Path(folder))) {
      names.insert(file.path().filename());
    }
    return names;
  }

  absl::Status Write(const std::string& prefix, const std::vector<CheckpointItem>& items) const {
    return WriteCheckpoint(Path(prefix), items, files_);
  }
  absl::StatusOr<Tensor> Read(const std::string& prefix, const std::string& name = "v",
                              DType dtype = DType::kI32,
                              const std::optional<TensorSlice>& slice = {}) const {
    KILN_ASSIGN_OR_RETURN(const auto reader, CheckpointReader::Open(Path(prefix), files_));
    return reader->Read(name, dtype, slice);
  }

  std::string root_ = testing::TempDir() + "kiln-checkpoint-XXXXXX";
  FileAccess files_;
  FileAccess all_;
  const std::vector<CheckpointItem> one_ = {{"v", Ints({2}, {1, 2})}};
};

TEST(CheckpointFormatTest, HasTensorFlowsChecksumsAndKeys) {
  EXPECT_EQ(Crc32c("6789", Crc32c("12345")), 0xe3069283);
  EXPECT_EQ(MaskCrc(0xe3069283), 0xc78ab0e5);
  EXPECT_EQ(absl::BytesToHexString(SliceKey("w", Slice("9000 2 64,8192:-"))),
            "007700010102c040e02000807f");
}

TEST(CheckpointFormatTest, ReadsSnappyBlocksWithSharedKeys) {
  std::string file;
  const auto append = [&](const std::string& block, char compression) {
    const std::string handle{static_cast<char>(file.size()), static_cast<char>(block.size())};
    file += block + compression;
    AppendWord(MaskCrc(Crc32c(block + compression)), file);
    return handle;
  };
  const std::string restarts = absl::HexStringToBytes("0000000001000000");
  // 21 bytes: the literal `0 2 3 "ab" "x"`, a copy of two more x, and a literal of the rest.
  const std::string data =
      append(absl::HexStringToBytes("15140002036162780601003001010163790000000001000000"), 1);
  const std::string index = append(std::string{0, 1, 2, 'b'} + data + restarts, 0);
  file += index + index + std::string(36, '\0') + absl::HexStringToBytes("57fb808b247547db");
  ASSERT_OK_AND_ASSIGN(const SortedTable table, DecodeTable(file));
  EXPECT_THAT(table, ElementsAre(Pair("ab", "xxx"), Pair("ac", "y")));
}

TEST_F(CheckpointTest, KeepsEveryKindOfTensor) {
  const std::vector<CheckpointItem> items = {
      {"words", Tensor::FromStrings({3}, {"", "kiln", std::string(200, '\0')})},
      {"flags", MakeTensor(DType::kBool, {2}, {1, 0})},
      {"none", MakeTensor(DType::kF32, {0, 3}, {})},
      {"a/half", MakeTensor(DType::kF16, {}, {1.5})}};
  ASSERT_THAT(Write("rw/new/folder/c", items), IsOk());
  for (const CheckpointItem& item : items) {
    ASSERT_OK_AND_ASSIGN(const Tensor value,
                         Read("rw/new/folder/c", item.name, item.value.dtype()));
    EXPECT_TRUE(Identical(value, item.value)) << item.name;
  }
  EXPECT_THAT(Read("rw/new/folder/c", "absent"), StatusIs(StatusCode::kNotFound, "absent"));
  EXPECT_THAT(Read("rw/new/folder/c", "flags"), StatusIs(StatusCode::kInvalidArgument, "bool[2]"));
  EXPECT_THAT(Read("rw/c"), StatusIs(StatusCode::kNotFound, "no checkpoint"));
}

TEST_F(CheckpointTest, MergesShardsAndRepartitions) {
  const auto words = [](std::vector<std::string> values) {
    const Dims dims{std::ssize(values)};
    return Tensor::FromStrings(dims, std::move(values));
  };
  ASSERT_THAT(Write("rw/temp/0", {{"v", Ints({2, 1}, {1, 4}), Slice("2 3 -:0,1")},
                                  {"s", words({"a"}), Slice("2 0,1")}}),
              IsOk());
  ASSERT_THAT(Write("rw/temp/1", {{"v", Ints({2, 2}, {2, 3, 5, 6}), Slice("2 3 0,2:1,2")},
                                  {"s", words({"b"}), Slice("2 1,1")}}),
              IsOk());
  EXPECT_THAT(Read("rw/temp/0"), StatusIs(StatusCode::kDataLoss, "partial"));

  const std::vector<std::string> sources = {Path("rw/temp/0"), Path("rw/no"), Path("rw/temp/1")};
  EXPECT_THAT(MergeCheckpoints(sources, Path("rw/c"), {}, files_), StatusIs(StatusCode::kNotFound));
  ASSERT_THAT(MergeCheckpoints(sources, Path("rw/c"), {true, true}, files_), IsOk());
  EXPECT_THAT(List("rw"), ElementsAre("c.data-00000-of-00002", "c.data-00001-of-00002", "c.index"));
  EXPECT_TRUE(Near(*Read("rw/c"), Ints({2, 3}, {1, 2, 3, 4, 5, 6})));
  EXPECT_TRUE(Near(*Read("rw/c", "v", DType::kI32, Slice("2 3 1,1:0,2")), Ints({1, 2}, {4, 5})));
  EXPECT_TRUE(Identical(*Read("rw/c", "s", DType::kString), words({"a", "b"})));
  EXPECT_THAT(Read("rw/c", "v", DType::kI32, Slice("3 3 -:-")),
              StatusIs(StatusCode::kInvalidArgument, "[3,3]"));
}

TEST_F(CheckpointTest, RefusesBadSlices) {
  for (const char* text : {"4", "4 x", "4 0,5", "4 -1,2", "4 0,0", "4 4 -", "-4 -", "4 1"}) {
    EXPECT_THAT(ParseShapeAndSlice(text), StatusIs(StatusCode::kInvalidArgument)) << text;
  }
  const Tensor two = one_[0].value;
  EXPECT_THAT(Write("rw/c", {{"v", two, Slice("4 0,3")}}), StatusIs(StatusCode::kInvalidArgument));
  ASSERT_THAT(Write("rw/c", {{"v", two, Slice("4 0,2")}, {"v", two, Slice("4 1,2")}}), IsOk());
  EXPECT_THAT(Read("rw/c"), StatusIs(StatusCode::kDataLoss, "overlap"));
}

TEST_F(CheckpointTest, ReplacesACheckpointOrLeavesItWhole) {
  ASSERT_THAT(Write("rw/c", {{"v", Ints({}, {7})}}), IsOk());
  ASSERT_THAT(Write("rw/c", one_), IsOk());
  EXPECT_THAT(Write("rw/c", {one_[0], one_[0]}), StatusIs(StatusCode::kInvalidArgument, "twice"));
  EXPECT_TRUE(Near(*Read("rw/c"), one_[0].value));
  EXPECT_THAT(List("rw"), ElementsAre("c.data-00000-of-00001", "c.index"));

  // Stops the next write between the interim index and the last.
  fs::remove(Path("rw/c.data-00000-of-00001"));
  fs::create_directory(Path("rw/c.data-00000-of-00001"));
  EXPECT_FALSE(Write("rw/c", {{"v", Ints({}, {8})}}).ok());
  EXPECT_TRUE(Near(*Read("rw/c"), Ints({}, {8})));
}

TEST_F(CheckpointTest, NoDamageGoesUnnoticed) {
  const Tensor text = Tensor::FromStrings({2}, {"ab", "c"});
  ASSERT_THAT(Write("rw/c", {one_[0], {"s", text}}), IsOk());
  const auto read_both = [&]() -> absl::Status {
    KILN_ASSIGN_OR_RETURN(const Tensor v, Read("rw/c"));
    KILN_ASSIGN_OR_RETURN(const Tensor s, Read("rw/c", "s", DType::kString));
    EXPECT_TRUE(Identical(v, one_[0].value) && Identical(s, text));
    return absl::OkStatus();
  };
  for (const std::string name : {"rw/c.index", "rw/c.data-00000-of-00001"}) {
    const std::string intact = Bytes(name);
    for (size_t i = 0; i < intact.size(); ++i) {
      std::ofstream(Path(name)) << intact.substr(0, i);
      EXPECT_THAT(read_both(), StatusIs(StatusCode::kDataLoss)) << name << " cut at " << i;
      std::ofstream(Path(name)) << std::string(intact).replace(i, 1, 1,
                                                               static_cast<char>(~intact[i]));
      const absl::Status status = read_both();  // Some of an index is never read.
      EXPECT_TRUE(absl::IsDataLoss(status) || (status.ok() && name.ends_with("index"))) << status;
    }
    fs::remove(Path(name));
    EXPECT_THAT(read_both(), StatusIs(StatusCode::kDataLoss, "is partial"));
    std::ofstream(Path(name)) << intact;
  }
}

TEST_F(CheckpointTest, TouchesOnlyWhatIsGranted) {
  const auto denied = StatusIs(StatusCode::kPermissionDenied, "--allow-files");
  ASSERT_THAT(WriteCheckpoint(Path("ro/c"), one_, all_), IsOk());
  ASSERT_THAT(WriteCheckpoint(Path("out/c"), one_, all_), IsOk());
  fs::create_directory_symlink(Path("out"), Path("rw/link"));
  fs::create_symlink(Path("out/new"), Path("rw/dangling.index"));
  fs::copy(Path("out/c.index"), Path("rw/shard.index"));
  fs::create_symlink(Path("out/c.data-00000-of-00001"), Path("rw/shard.data-00000-of-00001"));

  EXPECT_THAT(Read("ro/c"), IsOk());
  EXPECT_THAT(Write("ro/c", one_), denied);
  EXPECT_THAT(MergeCheckpoints({Path("ro/c")}, Path("rw/c"), {}, files_), denied);
  for (const char* prefix : {"out/c", "rw/../out/c", "rw/link/c", "rw/absent/../link/c",
                             "rw/dangling", "rw/shard", "rw", "rw2/c"}) {
    EXPECT_THAT(Read(prefix), denied) << prefix;
    EXPECT_THAT(Write(prefix, one_), denied) << prefix;
  }
  EXPECT_THAT(List("out"), ElementsAre("c.data-00000-of-00001", "c.index"));
  EXPECT_THAT(List(""), ElementsAre("out", "ro", "rw"));

  ASSERT_EQ(mkfifo(Path("rw/pipe.index").c_str(), S_IRWXU), 0);
  EXPECT_THAT(Read("rw/pipe"), StatusIs(StatusCode::kFailedPrecondition, "regular file"));
}

TEST_F(CheckpointTest, MergingKeepsTheGrantedFolder) {
  ASSERT_THAT(Write("rw/c", one_), IsOk());
  ASSERT_THAT(files_.Grant(Path("out"), FileAccess::kWrite), IsOk());
  ASSERT_THAT(MergeCheckpoints({Path("rw/c")}, Path("out/c"), {.remove_folders = true}, files_),
              IsOk());
  EXPECT_THAT(List("rw"), IsEmpty());
}

}  // namespace
}  // namespace kiln

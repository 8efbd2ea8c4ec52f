#include "formats/npy.h"

#include <zip.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/quantized.h"
#include "formats/npz.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using absl::StatusCode;

std::string File(const std::string& dictionary, const std::string& hex, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(dictionary.size());
  return absl::StrCat("\x93NUMPY", std::string{version, '\0'}, length, dictionary,
                      absl::HexStringToBytes(hex));
}

std::string Array(const char* descr, const char* shape, const std::string& hex,
                  const char* fortran_order = "False") {
  return File(absl::StrFormat("{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n", descr,
                              fortran_order, shape),
              hex);
}

absl::StatusOr<Tensor> Read(const std::string& bytes) {
  std::istringstream in(bytes);
  return ReadNpy(in);
}

std::string Show(const std::string& bytes) {
  const absl::StatusOr<Tensor> tensor = Read(bytes);
  if (!tensor.ok()) return tensor.status().ToString();
  return Print(tensor->type()) + " " + PrintElements(*tensor, 20);
}

std::string Encode(const Tensor& tensor) {
  const NpyBytes bytes = *EncodeNpy(tensor);
  return absl::StrCat(bytes.header, bytes.body.raw());
}

TEST(NpyTest, ReadsEitherByteOrder) {
  EXPECT_EQ(Show(Array("'<i2'", "(2,)", "0100feff")), "i16[2] 1, -2");
  EXPECT_EQ(Show(Array("'>i2'", "(2,)", "0001fffe")), "i16[2] 1, -2");
  EXPECT_EQ(Show(Array("'>f4'", "()", "3fc00000")), "f32[] 1.5");
  EXPECT_EQ(Show(Array("'<f2'", "(1,)", "00be")), "f16[1] -1.5");
  EXPECT_EQ(Read(Array("'|b1'", "(2,)", "0102"))->raw(), "\1\1");
}

TEST(NpyTest, ReadsFortranOrder) {
  EXPECT_EQ(Show(Array("'|u1'", "(2, 3, 2)", "00060208040a01070309050b", "True")),
            "u8[2,3,2] 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11");
  EXPECT_EQ(Show(Array("'|S1'", "(2, 2)", "61636264", "True")),
            R"(string[2,2] "a", "b", "c", "d")");
  EXPECT_EQ(Show(Array("'<f4'", "(0, 2)", "", "True")), "f32[0,2] ");
}

TEST(NpyTest, ReadsStrings) {
  EXPECT_EQ(Show(Array("'|S3'", "(2,)", "610000610062")), R"(string[2] "a", "a\000b")");
  EXPECT_EQ(Read(Array("'<U4'", "()", "e9000000ac20000000f6010000000000"))->StringAt(0), "é€😀");
  EXPECT_EQ(Read(Array("'>U1'", "()", "000000e9"))->StringAt(0), "é");
}

TEST(NpyTest, ReadsHeadersAsOtherWritersSpellThem) {
  for (const char version : {1, 2, 3}) {
    EXPECT_EQ(Show(File(R"({"shape":(1L,1L),"fortran_order":False,"descr":"u1"})", "07", version)),
              "u8[1,1] 7");
  }
}

TEST(NpyTest, SaysWhatIsWrong) {
  const auto invalid = [](const char* text) {
    return StatusIs(StatusCode::kInvalidArgument, text);
  };
  EXPECT_THAT(Read("1,2,3"), invalid("not a .npy file"));
  EXPECT_THAT(Read("PK\3\4...."), invalid(".npz"));
  EXPECT_THAT(Read(File("{}", "", 4)), invalid("version"));
  EXPECT_THAT(Read(File("{}", "")), invalid("expected descr"));
  EXPECT_THAT(Read(Array("'|O'", "(1,)", "")), invalid("Python objects"));
  EXPECT_THAT(Read(Array("'<f4'", "(-1,)", "")), invalid("negative"));
  EXPECT_THAT(Read(Array("'<f4'", "(2,)", "00000000")),
              invalid("expected 8 bytes of f32[2], got 4"));
  EXPECT_THAT(Read(Array("'<M8'", "(1,)", "")), StatusIs(StatusCode::kUnimplemented, "'<M8'"));
  EXPECT_THAT(Read(Array("[('a', '<f4')]", "(1,)", "")),
              StatusIs(StatusCode::kUnimplemented, "structured"));
  EXPECT_THAT(Read(Array("'<f4'", "(1000000000000000,)", "")),
              StatusIs(StatusCode::kResourceExhausted));
  EXPECT_THAT(ReadNpyFile("/absent/x.npy"), StatusIs(StatusCode::kNotFound, "/absent/x.npy"));

  const std::string whole = Array("'<i2'", "(1,)", "0100");
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(Read(whole.substr(0, size)), StatusIs(StatusCode::kInvalidArgument));
  }
}

TEST(NpyTest, WritesWhatNumpyWrites) {
  std::string dictionary = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  dictionary.resize(117, ' ');
  EXPECT_EQ(Encode(MakeTensor(DType::kI16, {2}, {1, -2})), File(dictionary + "\n", "0100feff"));
}

TEST(NpyTest, EveryDTypeRoundTrips) {
  std::mt19937 random(1);
  for (int number = 0; number < 64; ++number) {
    const auto dtype = static_cast<DType>(number);
    if (!IsSupported(dtype) || dtype == DType::kString || dtype == DType::kBF16) continue;
    const Tensor tensor = RandomTensor({dtype, {2, 3}}, random);
    EXPECT_TRUE(Identical(*Read(Encode(tensor)), tensor.As({StorageDType(dtype), {2, 3}})))
        << Name(dtype);
  }
  EXPECT_EQ(Show(Array("'>c8'", "(1,)", "3f800000c0000000")), "c64[1] 1-2j");
  EXPECT_EQ(Show(Encode(MakeTensor(DType::kBF16, {}, {-1.5}))), "f32[] -1.5");
  EXPECT_EQ(Show(Encode(Tensor::FromStrings({2}, {"", "ab"}))), R"(string[2] "", "ab")");
}

// The member's bytes, if it is stored without compression.
std::string StoredMember(const std::string& path, const char* name) {
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(path.c_str(), ZIP_RDONLY | ZIP_CHECKCONS, nullptr), zip_discard);
  zip_stat_t stat;
  if (archive == nullptr || zip_stat(archive.get(), name, 0, &stat) != 0) return "absent";
  if (stat.comp_method != ZIP_CM_STORE) return "compressed";
  std::string bytes(stat.size, '\0');
  zip_file_t* file = zip_fopen(archive.get(), name, 0);
  zip_fread(file, bytes.data(), bytes.size());
  zip_fclose(file);
  return bytes;
}

TEST(NpzTest, ReplacesTheFileWithKeysAsGiven) {
  const std::string path = testing::TempDir() + "kiln_npz_test.npz";
  std::ofstream(path) << "not an archive";
  const Tensor x = MakeTensor(DType::kF32, {2}, {1, 2});
  const Tensor empty = MakeTensor(DType::kI32, {0}, {});
  ASSERT_THAT(WriteNpzFile(path, {{"a/b:0", x}, {"empty", empty}, {"a/b:0", x}}), IsOk());
  EXPECT_EQ(StoredMember(path, "a/b:0.npy"), Encode(x));
  EXPECT_EQ(StoredMember(path, "empty.npy"), Encode(empty));

  EXPECT_THAT(WriteNpzFile(path, {}), StatusIs(StatusCode::kInvalidArgument));
  EXPECT_EQ(StoredMember(path, "a/b:0.npy"), Encode(x));
  EXPECT_THAT(WriteNpzFile("/absent/out.npz", {{"x", x}}),
              StatusIs(StatusCode::kNotFound, "/absent/out.npz"));
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace kiln

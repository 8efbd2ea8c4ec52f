#include <zip.h>

#include <cmath>
#include <fstream>
#include <numeric>
#include <random>
#include <sstream>
#include <tuple>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "formats/npy.h"
#include "formats/rows/conversion.h"
#include "formats/rows/example_wire.h"
#include "tests/formats/rows/binary_files.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using enum DType;
using testing::ElementsAre;
using testing::HasSubstr;

std::string Npy(const Tensor& tensor) {
  const NpyBytes bytes = *EncodeNpy(tensor);
  return absl::StrCat(bytes.header, bytes.body.raw());
}

std::string Npy(DType dtype, const Dims& dims, const std::vector<double>& values) {
  return Npy(MakeTensor(dtype, dims, values));
}

std::string RawNpy(const char* descr, bool fortran, const char* shape, const std::string& body) {
  const std::string text = absl::StrFormat("{'descr': %s, 'fortran_order': %s, 'shape': %s, }\n",
                                           descr, fortran ? "True" : "False", shape);
  return absl::StrCat("\x93NUMPY", std::string{1, 0, static_cast<char>(text.size()), 0}, text,
                      body);
}

std::string Hex(const char* digits) { return absl::HexStringToBytes(digits); }

std::string ShowExample(absl::string_view example) {
  std::vector<ExampleEntry> entries;
  EXPECT_TRUE(SplitExample(example, entries));
  FeatureParser parser;
  std::string text;
  for (const auto& [name, feature] : entries) {
    absl::StrAppend(&text, name, "=", ShowTensor(*parser.Parse(feature)), ";");
  }
  return text;
}

class ArrayRowsTest : public BinaryFilesTest {
 protected:
  void WriteNpz(const std::string& name, int method,
                const std::vector<std::pair<std::string, std::string>>& members) {
    zip_t* archive = zip_open(Path(name).c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
    for (const auto& [key, bytes] : members) {
      zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
      zip_set_file_compression(archive, zip_file_add(archive, (key + ".npy").c_str(), source, 0),
                               method, method == ZIP_CM_STORE ? 0 : 1);
    }
    ASSERT_EQ(zip_close(archive), 0);
  }

  // The names of one array in each kind of file.
  std::vector<std::string> WriteEveryWay(const std::string& npy) {
    Write("a.npy", npy);
    Write("a.npy.gz", GzipBytes(npy));
    Write("a.npy.zst", ZstdBytes(npy));
    WriteNpz("stored.npz", ZIP_CM_STORE, {{"arr_0", npy}});
    WriteNpz("deflated.npz", ZIP_CM_DEFLATE, {{"arr_0", npy}});
    return {"a.npy", "a.npy.gz", "a.npy.zst", "stored.npz", "deflated.npz"};
  }

  std::vector<size_t> FilesOfEachInput(const std::string& pattern) {
    const std::vector<RowInput> inputs = Find(pattern).value();
    std::vector<size_t> counts;
    for (const RowInput& input : inputs) counts.push_back(input.files.size());
    return counts;
  }
};

TEST_F(ArrayRowsTest, EveryLayoutAndContainerGivesTheSameRows) {
  options_.fields = {{"x", kF32, {Dims{2, 2}}}};
  for (const std::string& npy :
       {Npy(kF32, {3, 2, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}),
        Npy(kF64, {3, 4}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}),
        RawNpy("'|u1'", true, "(3, 2, 2)", Hex("00040802060a01050903070b")),
        RawNpy("'>i2'", true, "(3, 4)", Hex("00000004000800010005000900020006000a00030007000b"))}) {
    for (const std::string& name : WriteEveryWay(npy)) {
      EXPECT_EQ(Show(name), "f32[3,2,2] 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11") << name;
      ExpectResumes(name, 2);
    }
  }
}

TEST_F(ArrayRowsTest, GathersAFortranArrayThatIsLargerThanItsWindow) {
  constexpr int64_t kRows = 400'000;
  std::vector<int64_t> values(3 * kRows);
  std::iota(values.begin(), values.end(), 0);
  const std::string body(Tensor::FromInts({kI64, {3, kRows}}, values).raw());
  Write("a.npy", RawNpy("'<i8'", true, "(400000, 3)", body));
  options_.fields = {{"x", kI64, {Dims{3}}}};
  ASSERT_OK_AND_ASSIGN(const auto reader, Open("a.npy"));
  for (int64_t first = 0, count = 30'011; first < kRows; first += count++) {
    const Tensor x = reader->Next(count).value()->Parse().value().fields[0];
    for (const int64_t row : {int64_t{0}, x.dims()[0] - 1}) {
      EXPECT_THAT(x.Part(3 * row, {3}).ToInts(),
                  ElementsAre(first + row, kRows + first + row, 2 * kRows + first + row));
    }
  }
}

TEST_F(ArrayRowsTest, AValueThatDoesNotFitIsABadRow) {
  options_.fields = {{"x", kI32, {Dims{}}}};
  Write("x.npy", Npy(kI64, {3}, {1, 0x1p31, -3}));
  EXPECT_EQ(Show("x.npy"), R"(i32[2] 1, -3 | row 2: column "x": 2147483648 does not fit int32)");
  EXPECT_THAT(ReadAll("x.npy")->numbers, ElementsAre(1, 3));
  options_.fields[0].dtype = kF32;
  Write("x.npy", Npy(kF64, {4}, {0.1, 1e300, INFINITY, NAN}));
  EXPECT_EQ(Show("x.npy"),
            R"(f32[3] 0.1, inf, nan | row 2: column "x": 1e+300 does not fit float32)");
  options_.fields[0].dtype = kString;
  EXPECT_THAT(Show("x.npy"), HasSubstr(R"(x.npy: column "x": expected string, got float64)"));
}

TEST(ConversionTest, KeepsEachValueOrRefusesIt) {
  const auto convert = [](const Tensor& from, DType to) -> std::string {
    Tensor result = *Tensor::Allocate({to, {}});
    const bool fits = ConvertElements(from, 0, 1, to, result.mutable_data()).ok();
    return fits ? PrintElement(result, 0) : "no";
  };
  const auto real = [](double value) { return MakeTensor(kF64, {}, {value}); };
  const auto text = [](const char* value) { return Tensor::FromStrings({}, {value}); };
  const Tensor huge = Tensor::FromInts({kU64, {}}, {-1});
  const Tensor minus_one = Tensor::FromInts({kI64, {}}, {-1});
  const std::tuple<Tensor, DType, const char*> cases[] = {
      {real(3), kI8, "3"},
      {real(3.5), kI64, "no"},
      {real(NAN), kI32, "no"},
      {real(0x1p63), kI64, "no"},
      {real(0x1p64), kU64, "no"},
      {real(-1), kU64, "no"},
      {real(256), kU8, "no"},
      {real(1), kBool, "true"},
      {real(2), kBool, "no"},
      {real(70000), kF16, "no"},
      {real(2), kC64, "2+0j"},
      {MakeTensor(kC64, {}, {2}), kF32, "no"},
      {huge, kI64, "no"},
      {huge, kI8, "no"},
      {huge, kF64, "18446744073709551616"},
      {minus_one, kU64, "no"},
      {minus_one, kU32, "no"},
      {minus_one, kI8, "-1"},
      {text("18446744073709551615"), kU64, "18446744073709551615"},
      {text("-9223372036854775809"), kI64, "no"},
      {text("1e999"), kF64, "no"},
      {text("-inf"), kF32, "-inf"},
      {text("seven"), kF32, "no"},
  };
  for (const auto& [from, to, expected] : cases) {
    EXPECT_EQ(convert(from, to), expected) << ShowTensor(from) << " to " << Name(to);
  }
}

TEST_F(ArrayRowsTest, ReshapesOnlyWhereNothingIsScrambled) {
  Write("x.npy", Npy(kU8, {1, 2, 3}, {1, 2, 3, 4, 5, 6}));
  const auto read_as = [&](const Dims& dims) {
    options_.fields = {{"x", kU8, {dims}}};
    return Show("x.npy");
  };
  EXPECT_EQ(read_as({6}), "u8[1,6] 1, 2, 3, 4, 5, 6");
  EXPECT_EQ(read_as({-1, 3, 1}), "u8[1,2,3,1] 1, 2, 3, 4, 5, 6");
  EXPECT_THAT(read_as({3, 2}), HasSubstr("takes rows of [3,2], not [2,3]"));
  EXPECT_THAT(read_as({5}), HasSubstr("takes 5 values a row, not 6"));
}

TEST_F(ArrayRowsTest, BindsKeysByNameAndPassesTheRest) {
  WriteNpz("a.npz", ZIP_CM_DEFLATE,
           {{"I2", Npy(kI64, {2}, {3, 4})},
            {"name", RawNpy("'<U1'", false, "(2,)", Hex("e900000000000000"))},
            {"version", Npy(kI32, {}, {1})},
            {"Mask", Npy(kBool, {2}, {1, 0})},
            {"I1", Npy(kF64, {2, 2}, {1, 1.5, 2, 2.5})},
            {"label", Npy(kU8, {2}, {7, 8})}});
  options_.fields = {{"dense", kF32, {Dims{3}}, "I1..I2"},
                     {"mask", kI32, {Dims{}}},
                     {.name = "weight", .dtype = kF32, .optional = true}};
  EXPECT_EQ(Show("a.npz"),
            "f32[2,3] 1, 1.5, 3, 2, 2.5, 4 | i32[2] 1, 0 | none | name=é;  | label=u8[2] 7, 8");
  ExpectResumes("a.npz", 1);
  options_.fields[2].optional = false;
  EXPECT_THAT(Show("a.npz"), HasSubstr(R"(a.npz: there is no column "weight")"));
}

TEST_F(ArrayRowsTest, ReadsFilesSideBySideOnlyIfTheyAreNamedSo) {
  for (const char* name : {"one/ids.npy", "one/mask.npy", "one/label.npy", "days/1.ids.npy",
                           "days/1.mask.npy", "days/2.ids.npy", "days/2.mask.npy",
                           "shards/ids_0.npy", "shards/ids_1.npy", "shards/test.npy"}) {
    Write(name, Npy(kI32, {2}, {1, 2}));
  }
  options_.fields = {{"ids:0", kI32}, {"mask", kI64}};
  EXPECT_EQ(Show("one"), "i32[2] 1, 2 | i64[2] 1, 2 | label=i32[2] 1, 2");
  EXPECT_THAT(FilesOfEachInput("days"), ElementsAre(2, 2));
  EXPECT_THAT(FilesOfEachInput("shards"), ElementsAre(1, 1, 1));
  Write("one/label.npy", Npy(kI32, {3}, {1, 2, 3}));
  EXPECT_THAT(Show("one"), HasSubstr(R"("ids" has 2 and "label" has 3)"));
}

TEST_F(ArrayRowsTest, TheFieldsOfAStructuredArrayAreColumns) {
  const char* descr =
      "[('shape', '>i2'), ('', '|V1'), ('xy', '|u1', (2,)), (\"\xe9's\", '|S2'), ('t', '<M8[ns]')]";
  Write("r.npy", RawNpy(descr, false, "(2,)",
                        Hex("0001ff020361000900000000000000"
                            "0004ff050662630a00000000000000")));
  options_.fields = {{"x", kF32, {Dims{3}}, "shape,xy"}};
  EXPECT_EQ(Show("r.npy"),
            R"(f32[2,3] 1, 2, 3, 4, 5, 6 | é's=string[2] "a", "bc" | t=i64[2] 9, 10)");
  Write("r.npy", RawNpy("[('a', '<f4'), ('b', '|O')]", false, "(0,)", ""));
  EXPECT_THAT(Show("r.npy"), HasSubstr("field 'b': the array holds pickled"));
  Write("r.npy", RawNpy("[('a', '<f4'), ('b', [('c', '<f4')])]", false, "(0,)", ""));
  EXPECT_THAT(Show("r.npy"), HasSubstr("nested"));
}

TEST_F(ArrayRowsTest, BuildsExamplesWithTheModelsDTypes) {
  WriteNpz("a.npz", ZIP_CM_STORE,
           {{"Age", Npy(kF64, {2}, {30, 0.5})},
            {"xy", Npy(kI32, {2, 2}, {1, -2, 3, 4})},
            {"id", Npy(Tensor::FromStrings({2}, {"a", "b"}))}});
  options_.fields = {{.name = "examples", .dtype = kString, .is_example = true}};
  EXPECT_EQ(ShowExample(ReadAll("a.npz")->fields[0].StringAt(0)),
            R"(Age=f32[1] 30;xy=i64[2] 1, -2;id=string[1] "a";)");
  options_.fields[0].features = {
      {"age", kI64, {Dims{1}}}, {"xy", kF32}, {.name = "z", .dtype = kF32, .optional = true}};
  EXPECT_EQ(ShowExample(ReadAll("a.npz")->fields[0].StringAt(0)), "age=i64[1] 30;xy=f32[2] 1, -2;");
  EXPECT_THAT(Show("a.npz"),
              HasSubstr(R"( | id=string[1] "a" | row 2: column "Age": 0.5 does not fit int64)"));
  options_.fields[0].features[1].shape.dims = Dims{3};
  EXPECT_THAT(Show("a.npz"), HasSubstr("takes 3 values a row, not 2"));
}

TEST_F(ArrayRowsTest, NoticesWhatIsCutShortOrLeftOver) {
  options_.fields = {{"x", kF32}};
  const std::string npy = Npy(kF32, {2}, {1, 2});
  for (const std::string& name : WriteEveryWay(npy.substr(0, npy.size() - 1))) {
    EXPECT_THAT(ReadAll(name), StatusIs(absl::StatusCode::kDataLoss, "truncated")) << name;
  }
  for (const std::string& name : WriteEveryWay(npy + npy)) {
    EXPECT_THAT(Show(name), HasSubstr("goes on after its array")) << name;
  }
  for (const std::string& name : WriteEveryWay(Npy(kF32, {0, 2}, {}))) EXPECT_EQ(Show(name), "");
  Write("a.npy", Npy(kF32, {}, {1}));
  EXPECT_THAT(Show("a.npy"), HasSubstr("is a scalar"));
  Write("a.npz", npy);
  EXPECT_THAT(Show("a.npz"), HasSubstr("is not a whole .npz archive"));
  Write("a.npy.gz", GzipBytes(RawNpy("'<f4'", true, "(1000000000, 2)", "")));
  EXPECT_THAT(Show("a.npy.gz"), HasSubstr("ascontiguousarray"));
}

TEST_F(ArrayRowsTest, ChecksAnArchivesChecksum) {
  options_.fields = {{"x", kString}};
  WriteNpz("a.npz", ZIP_CM_STORE, {{"x", Npy(Tensor::FromStrings({1}, {"needle"}))}});
  std::string bytes = (std::ostringstream() << std::ifstream(Path("a.npz")).rdbuf()).str();
  bytes[bytes.find("needle")] = 'N';
  Write("a.npz", bytes);
  EXPECT_THAT(ReadAll("a.npz"), StatusIs(absl::StatusCode::kDataLoss, "CRC"));
}

TEST_F(ArrayRowsTest, EveryOutputReadsBack) {
  std::mt19937 random(1);
  options_.own_output = ReadOptions::OwnOutput{};
  for (const RowFormat format : {RowFormat::kNpy, RowFormat::kTfRecord}) {
    std::vector<Column> columns = {{"a/b:0", Column::Kind::kText, {"p", "q"}},
                                   TensorColumn("a/b:0", Tensor::FromStrings({2}, {"", "\xff"})),
                                   TensorColumn("A_b_0", Tensor::FromInts({kU64, {2}}, {-1, 1})),
                                   TensorColumn("x, y", MakeTensor(kF64, {2}, {0.1, -1e-310})),
                                   TensorColumn("..", MakeTensor(kF32, {2, 0}, {}))};
    for (const DType dtype : {kF32, kF64, kF16, kBF16, kBool, kI8, kU32, kI64, kC64, kC128}) {
      columns.push_back(TensorColumn(Name(dtype), RandomTensor({dtype, {2, 3, 2}}, random)));
    }
    options_.fields.clear();
    for (const Column& column : absl::MakeSpan(columns).subspan(1)) {
      const Dims& dims = column.values.dims();
      options_.fields.push_back(
          {column.name, column.values.dtype(), {Dims(dims.begin() + 1, dims.end())}});
    }
    WritePart(format, 2, columns, /*copies=*/2);
    ASSERT_OK_AND_ASSIGN(const Rows rows, ReadAll("out"));
    ASSERT_EQ(rows.count, 4);
    EXPECT_EQ(rows.others.size(), 1);
    for (size_t i = 1; i < columns.size(); ++i) {
      const Tensor& written = columns[i].values;
      EXPECT_TRUE(Identical(rows.fields[i - 1].Part(written.size(), written.dims()), written))
          << columns[i].name << " in " << Name(format);
    }
  }
}

TEST_F(ArrayRowsTest, WritesEveryKindOfColumn) {
  const std::string one = Hex("1a030a0101");
  const std::string two = Hex("1a040a020203");
  WritePart(RowFormat::kNpy, 2,
            {{"a", Column::Kind::kText, {"007 €", {}}},
             {"b", Column::Kind::kJson, {R"("\u00e9")", "[1.0]"}},
             {"c", Column::Kind::kFeature, {two, two}},
             {"d", Column::Kind::kFeature, {one, two}},
             {"e", Column::Kind::kFeature, {one, {}}}});
  EXPECT_EQ(Show("out"),
            "a=007 €;  | b=é; [1.0] | c=i64[2,2] 2, 3, 2, 3 | d=[1]; [2, 3] | e=[1]; ");
  EXPECT_THAT(EncodeRows({RowFormat::kNpy}, 1,
                         {TensorColumn("s", Tensor::FromStrings({1}, {std::string("a\0", 2)}))}),
              StatusIs(absl::StatusCode::kInvalidArgument, "NUL"));
}

TEST(NpyWriterTest, ShortStringsJoinAFileOfLongerOnes) {
  const auto encode = [](const std::vector<absl::string_view>& cells) {
    const Column column{"a", Column::Kind::kText, cells};
    return EncodeRows({RowFormat::kNpy}, std::ssize(cells), {column})->pieces[0];
  };
  const Piece wide = encode({"more than sixteen letters"});
  Piece narrow = encode({"a", "bc"});
  Piece unchanged = wide;
  AdaptPiece(RowFormat::kNpy, narrow.layout, unchanged);
  EXPECT_EQ(unchanged.body, wide.body);
  AdaptPiece(RowFormat::kNpy, wide.layout, narrow);
  EXPECT_EQ(narrow.layout, wide.layout);
  EXPECT_EQ(wide.body + narrow.body, encode({"more than sixteen letters", "a", "bc"}).body);
}

TEST(NpyWriterTest, AHeadersLengthDoesNotDependOnTheCount) {
  for (Dims dims = {1}; dims.size() < 30; dims.push_back(1)) {
    const Piece piece =
        EncodeRows({RowFormat::kNpy}, 1, {TensorColumn("a", MakeTensor(kF32, dims, {1}))})
            ->pieces[0];
    EXPECT_EQ(FileHeader(RowFormat::kNpy, piece, 0).size(),
              FileHeader(RowFormat::kNpy, piece, INT64_MAX).size());
  }
}

}  // namespace
}  // namespace kiln

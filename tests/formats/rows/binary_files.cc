#include "tests/formats/rows/binary_files.h"

#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "formats/rows/example_wire.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

std::string Deflate(absl::string_view bytes, int window_bits) {
  std::string out(compressBound(bytes.size()) + 32, '\0');
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

std::string ShowColumn(const Column& column) {
  if (column.kind == Column::Kind::kTensor) return ShowTensor(column.values);
  FeatureParser parser;
  return absl::StrJoin(column.cells, "; ", [&](std::string* out, absl::string_view cell) {
    const bool is_feature = column.kind == Column::Kind::kFeature;
    absl::StrAppend(out, cell.data() == nullptr ? "absent"
                         : is_feature           ? ShowTensor(*parser.Parse(cell))
                                                : std::string(cell));
  });
}

std::string ShowRows(const Rows& rows) {
  std::vector<std::string> parts;
  for (const Tensor& field : rows.fields) parts.push_back(ShowTensor(field));
  for (const Column& column : rows.others) parts.push_back(column.name + "=" + ShowColumn(column));
  for (const Reject& bad : rows.rejects) {
    parts.push_back(absl::StrCat("row ", bad.row, ": ", bad.reason));
  }
  return absl::StrJoin(parts, " | ");
}

}  // namespace

std::string ShowTensor(const Tensor& tensor) {
  if (!tensor.has_value() && tensor.dtype() == DType::kInvalid) return "none";
  return Print(tensor.type()) + " " + PrintElements(tensor, 100);
}

std::string GzipBytes(absl::string_view bytes) { return Deflate(bytes, MAX_WBITS + 16); }
std::string ZlibBytes(absl::string_view bytes) { return Deflate(bytes, MAX_WBITS); }

std::string ZstdBytes(absl::string_view bytes) {
  std::string out(ZSTD_compressBound(bytes.size()), '\0');
  out.resize(ZSTD_compress(out.data(), out.size(), bytes.data(), bytes.size(), 1));
  return out;
}

Column TensorColumn(std::string name, Tensor values) {
  return {std::move(name), Column::Kind::kTensor, {}, std::move(values)};
}

BinaryFilesTest::BinaryFilesTest() {
  EXPECT_NE(mkdtemp(folder_.data()), nullptr);
  EXPECT_THAT(files_.Grant(folder_, FileAccess::kRead), IsOk());
}

BinaryFilesTest::~BinaryFilesTest() { std::filesystem::remove_all(folder_); }

void BinaryFilesTest::Write(const std::string& name, absl::string_view bytes) const {
  std::filesystem::create_directories(std::filesystem::path(Path(name)).parent_path());
  std::ofstream(Path(name), std::ios::binary) << bytes;
}

void BinaryFilesTest::WritePart(RowFormat format, int64_t count, const std::vector<Column>& columns,
                                int copies) const {
  std::filesystem::remove_all(Path("out"));
  ASSERT_OK_AND_ASSIGN(const EncodedRows encoded, EncodeRows({format}, count, columns));
  for (const Piece& piece : encoded.pieces) {
    std::string bytes = FileHeader(format, piece, count * copies);
    for (int i = 0; i < copies; ++i) bytes += piece.body;
    Write("out/part-0" + piece.suffix, bytes);
  }
}

absl::StatusOr<std::vector<RowInput>> BinaryFilesTest::Find(const std::string& pattern) const {
  return FindInputs({Path(pattern)}, std::nullopt, files_, options_.fields);
}

absl::StatusOr<std::unique_ptr<RowReader>> BinaryFilesTest::Open(const std::string& pattern,
                                                                 RowCursor from) const {
  KILN_ASSIGN_OR_RETURN(const std::vector<RowInput> inputs, Find(pattern));
  if (inputs.size() != 1) return Invalid("%d inputs", inputs.size());
  return OpenRows(inputs[0], options_, files_, from);
}

absl::StatusOr<Rows> BinaryFilesTest::ReadAll(const std::string& pattern) const {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<RowReader> reader, Open(pattern));
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<RowChunk> chunk, reader->Next(1 << 30));
  reader.reset();
  return chunk == nullptr ? Rows() : chunk->Parse();
}

std::string BinaryFilesTest::Show(const std::string& pattern) const {
  const absl::StatusOr<Rows> rows = ReadAll(pattern);
  return absl::StrReplaceAll(rows.ok() ? ShowRows(*rows) : rows.status().ToString(),
                             {{Path(""), ""}});
}

void BinaryFilesTest::ExpectResumes(const std::string& pattern, int64_t count) const {
  ASSERT_OK_AND_ASSIGN(const std::unique_ptr<RowReader> reader, Open(pattern));
  for (int64_t done = 0;;) {
    ASSERT_OK_AND_ASSIGN(const auto resumed, Open(pattern, reader->cursor()));
    ASSERT_OK_AND_ASSIGN(const auto expected, reader->Next(count));
    ASSERT_OK_AND_ASSIGN(const auto actual, resumed->Next(count));
    ASSERT_EQ(actual == nullptr, expected == nullptr);
    if (actual == nullptr) {
      EXPECT_GT(done, count);
      EXPECT_EQ(reader->fraction(), 1);
      return;
    }
    ASSERT_OK_AND_ASSIGN(const Rows rows, actual->Parse());
    EXPECT_EQ(ShowRows(rows), ShowRows(expected->Parse().value()));
    EXPECT_EQ(rows.numbers.at(0), done + 1);
    done += actual->size();
  }
}

}  // namespace kiln

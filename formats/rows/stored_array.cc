#include "formats/rows/stored_array.h"

#include <zip.h>

#include <algorithm>
#include <cstring>
#include <istream>
#include <streambuf>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace kiln {
namespace {

constexpr int64_t kWindowBytes = int64_t{8} << 20;
// Each window of a compressed array costs a pass over all of it, so time grows with size squared.
constexpr int64_t kCompressedWindowBytes = int64_t{128} << 20;
constexpr int64_t kMaxCompressedFortranBytes = 32 * kCompressedWindowBytes;

// One file of a zip archive.
class MemberStream final : public ByteStream {
 public:
  MemberStream(std::shared_ptr<zip_t> archive, const zip_stat_t& facts, std::string path)
      : archive_(std::move(archive)), facts_(facts), path_(std::move(path)) {}

  absl::StatusOr<int64_t> Read(int64_t count, void* into) override {
    if (file_ == nullptr) KILN_RETURN_IF_ERROR(Rewind());
    int64_t done = 0;
    for (int64_t got = 1; done < count && got > 0; done += got) {
      got = zip_fread(file_.get(), static_cast<char*>(into) + done, count - done);
      if (got < 0) return Failure(zip_file_strerror(file_.get()));
    }
    offset_ += done;
    return done;
  }

  absl::Status Seek(int64_t offset) override {
    if (offset == offset_) return absl::OkStatus();
    const bool stored = facts_.comp_method == ZIP_CM_STORE;
    if (file_ == nullptr || (!stored && offset < offset_)) KILN_RETURN_IF_ERROR(Rewind());
    if (stored) {
      if (zip_fseek(file_.get(), offset, SEEK_SET) != 0) return Failure("it is truncated");
      offset_ = offset;
    }
    for (std::string skipped; offset_ < offset;) {
      skipped.resize(std::min<int64_t>(offset - offset_, 1 << 16));
      KILN_RETURN_IF_ERROR(ReadExactly(std::ssize(skipped), skipped.data()));
    }
    return absl::OkStatus();
  }

  const std::string& path() const override { return path_; }
  int64_t offset() const override { return offset_; }
  double fraction() const override { return offset_ / std::max<double>(facts_.size, 1); }

 private:
  absl::Status Rewind() {
    file_.reset(zip_fopen_index(archive_.get(), facts_.index, 0));
    offset_ = 0;
    return file_ != nullptr ? absl::OkStatus() : Failure(zip_strerror(archive_.get()));
  }

  absl::Status Failure(const char* cause) const {
    return absl::DataLossError(absl::StrCat(path_, ": ", cause));
  }

  const std::shared_ptr<zip_t> archive_;
  const zip_stat_t facts_;
  const std::string path_;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_{nullptr, zip_fclose};
  int64_t offset_ = 0;
};

absl::StatusOr<std::shared_ptr<zip_t>> OpenArchive(const std::string& path,
                                                   const FileAccess& files) {
  KILN_RETURN_IF_ERROR(InputFile::Open(path, files).status());
  KILN_ASSIGN_OR_RETURN(const auto resolved, files.Resolve(path, FileAccess::kRead));
  int code = 0;
  if (zip_t* archive = zip_open(resolved.c_str(), ZIP_RDONLY, &code)) {
    return std::shared_ptr<zip_t>(archive, zip_discard);
  }
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const absl::Status status =
      Invalid("%s is not a whole .npz archive: %s", path, zip_error_strerror(&error));
  zip_error_fini(&error);
  return status;
}

// Lets istream::read take from a stream, and no more than it asks for.
class HeaderBuffer final : public std::streambuf {
 public:
  explicit HeaderBuffer(ByteStream& stream) : stream_(stream) {}
  const absl::Status& status() const { return status_; }

 private:
  std::streamsize xsgetn(char* into, std::streamsize count) override {
    const absl::StatusOr<int64_t> got = stream_.Read(count, into);
    status_.Update(got.status());
    return got.value_or(0);
  }

  ByteStream& stream_;
  absl::Status status_;
};

absl::Status Surplus(const std::string& path) {
  return Invalid("%s goes on after its array; save each array to a file of its own", path);
}

}  // namespace

absl::StatusOr<StoredArray> StoredArray::OpenNpy(const std::string& path, std::string name,
                                                 const FileAccess& files) {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<ByteStream> stream, ByteStream::Open(path, files));
  const bool plain = stream->plain_file() != nullptr;
  KILN_ASSIGN_OR_RETURN(StoredArray array, Open(std::move(stream), std::move(name), plain));
  KILN_RETURN_IF_ERROR(array.CheckLayout());
  return array;
}

absl::StatusOr<std::vector<StoredArray>> StoredArray::OpenNpz(const std::string& path,
                                                              const FileAccess& files) {
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<zip_t> archive, OpenArchive(path, files));
  std::vector<StoredArray> arrays;
  zip_stat_t facts;
  for (zip_uint64_t i = 0; zip_stat_index(archive.get(), i, 0, &facts) == 0; ++i) {
    absl::string_view key = facts.name;
    if (!absl::ConsumeSuffix(&key, ".npy") || absl::StartsWith(key, "__MACOSX/")) continue;
    auto stream = std::make_unique<MemberStream>(archive, facts, absl::StrCat(path, ": ", key));
    KILN_ASSIGN_OR_RETURN(StoredArray array, Open(std::move(stream), std::string(key),
                                                  facts.comp_method == ZIP_CM_STORE));
    if (array.header_.type.dims.empty()) continue;
    KILN_RETURN_IF_ERROR(array.CheckLayout());
    arrays.push_back(std::move(array));
  }
  if (arrays.empty()) return Invalid("%s has no array with rows", path);
  return arrays;
}

absl::StatusOr<StoredArray> StoredArray::Open(std::unique_ptr<ByteStream> stream, std::string name,
                                              bool seeks_freely) {
  HeaderBuffer buffer(*stream);
  std::istream in(&buffer);
  absl::StatusOr<NpyHeader> header = ReadNpyHeader(in);
  KILN_RETURN_IF_ERROR(buffer.status());
  if (!header.ok()) return Annotate(header.status(), stream->path());
  StoredArray array;
  array.name_ = std::move(name);
  array.start_ = stream->offset();
  array.stream_ = std::move(stream);
  array.seeks_freely_ = seeks_freely;
  array.header_ = *std::move(header);
  return array;
}

absl::Status StoredArray::CheckLayout() const {
  const TensorType& type = header_.type;
  if (type.dims.empty()) return Invalid("%s is a scalar, which has no rows", path());
  if (!header_.members.empty() && type.rank() > 1) {
    return Invalid("%s: a structured array must have one axis, got %s", path(), Print(type.dims));
  }
  if (const absl::Status fits = ValidateDims({rows(), width(), header_.item_bytes}); !fits.ok()) {
    return Annotate(fits, path());
  }
  const int64_t bytes = rows() * row_bytes();
  if (header_.fortran_order && !seeks_freely_ && bytes > kMaxCompressedFortranBytes) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "%s: a compressed array in Fortran order may have %d bytes, and this has %d; save it "
        "uncompressed, or through numpy.ascontiguousarray",
        path(), kMaxCompressedFortranBytes, bytes));
  }
  const std::shared_ptr<const InputFile> file = stream_->plain_file();
  if (file == nullptr || file->size() == start_ + bytes) return absl::OkStatus();
  if (file->size() > start_ + bytes) return Surplus(path());
  return absl::DataLossError(absl::StrFormat("%s is truncated: its %d rows take %d bytes, got %d",
                                             path(), rows(), bytes, file->size() - start_));
}

absl::StatusOr<StoredArray::Loader> StoredArray::Take(int64_t first, int64_t count) {
  const bool strewn = header_.fortran_order && width() > 1 && row_bytes() > 0;
  if (std::shared_ptr<const InputFile> file = stream_->plain_file(); file != nullptr && !strewn) {
    return [file, offset = start_ + first * row_bytes(),
            bytes = count * row_bytes()]() -> absl::StatusOr<Tensor> {
      KILN_ASSIGN_OR_RETURN(Tensor items, Tensor::Allocate({DType::kU8, {bytes}}));
      KILN_RETURN_IF_ERROR(file->Read(offset, bytes, items.mutable_data()));
      return items;
    };
  }
  KILN_ASSIGN_OR_RETURN(Tensor items,
                        strewn ? ReadColumnMajor(first, count) : ReadRowMajor(first, count));
  return
      [items = std::move(items)]() mutable -> absl::StatusOr<Tensor> { return std::move(items); };
}

absl::StatusOr<Tensor> StoredArray::ReadRowMajor(int64_t first, int64_t count) {
  KILN_ASSIGN_OR_RETURN(Tensor items, Tensor::Allocate({DType::kU8, {count, row_bytes()}}));
  KILN_RETURN_IF_ERROR(stream_->Seek(start_ + first * row_bytes()));
  KILN_RETURN_IF_ERROR(stream_->ReadExactly(items.bytes(), items.mutable_data()));
  if (first + count == rows()) KILN_RETURN_IF_ERROR(CheckEnd());
  return items;
}

absl::StatusOr<Tensor> StoredArray::ReadColumnMajor(int64_t first, int64_t count) {
  if (!window_.has_value() || first < window_first_ ||
      first + count > window_first_ + window_.dims()[1]) {
    const int64_t fitting = (seeks_freely_ ? kWindowBytes : kCompressedWindowBytes) / row_bytes();
    KILN_RETURN_IF_ERROR(
        ReadWindow(first, std::min(std::max(count, fitting / count * count), rows() - first)));
  }
  const int64_t item = header_.item_bytes;
  KILN_ASSIGN_OR_RETURN(Tensor items, Tensor::Allocate({DType::kU8, {width(), count, item}}));
  for (int64_t column = 0, columns = width(); column < columns; ++column) {
    std::memcpy(items.mutable_data() + column * count * item,
                window_.data() + (column * window_.dims()[1] + first - window_first_) * item,
                count * item);
  }
  return items;
}

absl::Status StoredArray::ReadWindow(int64_t first, int64_t count) {
  const int64_t item = header_.item_bytes;
  window_ = {};
  KILN_ASSIGN_OR_RETURN(Tensor window, Tensor::Allocate({DType::kU8, {width(), count, item}}));
  for (int64_t column = 0, columns = width(); column < columns; ++column) {
    KILN_RETURN_IF_ERROR(stream_->Seek(start_ + (column * rows() + first) * item));
    KILN_RETURN_IF_ERROR(
        stream_->ReadExactly(count * item, window.mutable_data() + column * count * item));
  }
  if (first + count == rows()) KILN_RETURN_IF_ERROR(CheckEnd());
  window_ = std::move(window);
  window_first_ = first;
  return absl::OkStatus();
}

// Checksums are compared when a read meets the end.
absl::Status StoredArray::CheckEnd() {
  char surplus = 0;
  KILN_ASSIGN_OR_RETURN(const int64_t got, stream_->Read(1, &surplus));
  return got == 0 ? absl::OkStatus() : Surplus(path());
}

}  // namespace kiln

#include "formats/rows/byte_stream.h"

#include <iconv.h>
#include <zstd.h>
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "base/status.h"

namespace kiln {
namespace {

constexpr int64_t kBlockBytes = 1 << 17;

absl::Status Truncated(const std::string& path) {
  return absl::DataLossError(path + " is truncated");
}

class PlainStream final : public ByteStream {
 public:
  PlainStream(std::string path, std::shared_ptr<const InputFile> file)
      : path_(std::move(path)), file_(std::move(file)) {}

  absl::StatusOr<int64_t> Read(int64_t count, void* into) override {
    count = std::min(count, file_->size() - offset_);
    KILN_RETURN_IF_ERROR(file_->Read(offset_, count, into));
    offset_ += count;
    return count;
  }
  absl::Status Seek(int64_t offset) override {
    if (offset < 0 || offset > file_->size()) return Truncated(path_);
    offset_ = offset;
    return absl::OkStatus();
  }
  const std::string& path() const override { return path_; }
  int64_t offset() const override { return offset_; }
  double fraction() const override {
    return offset_ == file_->size() ? 1 : static_cast<double>(offset_) / file_->size();
  }
  std::shared_ptr<const InputFile> plain_file() const override { return file_; }

 private:
  const std::string path_;
  const std::shared_ptr<const InputFile> file_;
  int64_t offset_ = 0;
};

class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Drops from the front of each what it reads and writes. With no progress, it needs more input.
  virtual absl::Status Step(absl::Span<char>& in, absl::Span<char>& out) = 0;
  virtual bool may_end() const = 0;
  virtual void Reset() = 0;
};

class Inflater final : public Decoder {
 public:
  Inflater() { inflateInit2(&stream_, MAX_WBITS + 32); }  // Either header: gzip's or zlib's.
  ~Inflater() override { inflateEnd(&stream_); }

  absl::Status Step(absl::Span<char>& in, absl::Span<char>& out) override {
    if (between_members_) {
      while (!in.empty() && in.front() == 0) in.remove_prefix(1);  // Padding, which gzip allows.
      if (in.empty()) return absl::OkStatus();
      Reset();
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(in.data());
    stream_.avail_in = in.size();
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = out.size();
    const int result = inflate(&stream_, Z_NO_FLUSH);
    in = in.last(stream_.avail_in);
    out = out.last(stream_.avail_out);
    between_members_ = result == Z_STREAM_END;
    if (result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR) return absl::OkStatus();
    return absl::DataLossError(
        absl::StrCat("damaged gzip data: ", stream_.msg != nullptr ? stream_.msg : zError(result)));
  }
  bool may_end() const override { return between_members_; }
  void Reset() override {
    inflateReset(&stream_);
    between_members_ = false;
  }

 private:
  z_stream stream_{};
  bool between_members_ = false;
};

class ZstdDecoder final : public Decoder {
 public:
  ~ZstdDecoder() override { ZSTD_freeDCtx(context_); }

  absl::Status Step(absl::Span<char>& in, absl::Span<char>& out) override {
    if (between_frames_ && in.empty()) return absl::OkStatus();
    ZSTD_inBuffer from{in.data(), in.size(), 0};
    ZSTD_outBuffer to{out.data(), out.size(), 0};
    const size_t result = ZSTD_decompressStream(context_, &to, &from);
    if (ZSTD_isError(result) != 0) {
      return absl::DataLossError(absl::StrCat("unreadable zstd data: ", ZSTD_getErrorName(result)));
    }
    in.remove_prefix(from.pos);
    out.remove_prefix(to.pos);
    between_frames_ = result == 0;
    return absl::OkStatus();
  }
  bool may_end() const override { return between_frames_; }
  void Reset() override {
    ZSTD_DCtx_reset(context_, ZSTD_reset_session_only);
    between_frames_ = false;
  }

 private:
  ZSTD_DCtx* const context_ = ZSTD_createDCtx();
  bool between_frames_ = false;
};

class Transcoder final : public Decoder {
 public:
  explicit Transcoder(std::string encoding) : encoding_(std::move(encoding)) { Open(); }
  ~Transcoder() override {
    if (is_open()) iconv_close(converter_);
  }

  bool is_open() const { return reinterpret_cast<intptr_t>(converter_) != -1; }

  absl::Status Step(absl::Span<char>& in, absl::Span<char>& out) override {
    char* from = in.data();
    char* to = out.data();
    size_t unread = in.size();
    size_t room = out.size();
    // Without input, this gives up a letter that was held back in case an accent followed.
    const size_t result = iconv(converter_, in.empty() ? nullptr : &from, &unread, &to, &room);
    const bool illegal = result == static_cast<size_t>(-1) && errno == EILSEQ;
    line_ += std::count(out.data(), to, '\n');
    in = in.last(unread);
    out = out.last(room);
    if (!illegal) return absl::OkStatus();
    return Invalid("line %d is not %s text; check --encoding", line_, encoding_);
  }
  bool may_end() const override { return true; }
  void Reset() override {
    iconv_close(converter_);  // Only a new converter looks for a byte-order mark again.
    Open();
  }

 private:
  void Open() {
    converter_ = iconv_open("UTF-8", encoding_.c_str());
    line_ = 1;
  }

  const std::string encoding_;
  iconv_t converter_ = nullptr;
  int64_t line_ = 1;
};

class DecodedStream final : public ByteStream {
 public:
  DecodedStream(std::unique_ptr<ByteStream> source, std::unique_ptr<Decoder> decoder)
      : source_(std::move(source)), decoder_(std::move(decoder)) {}

  absl::StatusOr<int64_t> Read(int64_t count, void* into) override {
    return Advance(count, static_cast<char*>(into));
  }
  absl::Status Seek(int64_t offset) override {
    if (offset < offset_) {
      KILN_RETURN_IF_ERROR(source_->Seek(0));
      decoder_->Reset();
      encoded_ = decoded_ = {};
      offset_ = decoded_bytes_ = 0;
    }
    KILN_RETURN_IF_ERROR(Advance(offset - offset_, nullptr).status());
    return offset_ == offset ? absl::OkStatus() : Truncated(path());
  }
  const std::string& path() const override { return source_->path(); }
  int64_t offset() const override { return offset_; }
  double fraction() const override {
    if (decoded_bytes_ == 0) return 0;
    const double used = 1 - static_cast<double>(encoded_.size()) / source_->offset();
    return source_->fraction() * used * offset_ / decoded_bytes_;
  }

 private:
  absl::StatusOr<int64_t> Advance(int64_t count, char* into) {
    int64_t done = 0;
    while (done < count) {
      if (decoded_.empty()) KILN_RETURN_IF_ERROR(DecodeMore());
      if (decoded_.empty()) break;
      const int64_t step = std::min(count - done, std::ssize(decoded_));
      if (into != nullptr) std::memcpy(into + done, decoded_.data(), step);
      decoded_.remove_prefix(step);
      done += step;
      offset_ += step;
    }
    return done;
  }

  // Leaves `decoded_` empty only at the end.
  absl::Status DecodeMore() {
    for (bool stuck = false; decoded_.empty();) {
      const size_t left = encoded_.size();
      if (left == 0 || stuck) {
        std::ranges::copy(encoded_, input_.begin());
        KILN_ASSIGN_OR_RETURN(const int64_t got,
                              source_->Read(kBlockBytes - left, input_.data() + left));
        encoded_ = {input_.data(), left + got};
        if (got == 0 && stuck) {
          return left == 0 && decoder_->may_end() ? absl::OkStatus() : Truncated(path());
        }
      }
      const size_t offered = encoded_.size();
      absl::Span<char> room = absl::MakeSpan(output_);
      const absl::Status status = decoder_->Step(encoded_, room);
      if (!status.ok()) return Annotate(status, path());
      decoded_ = {output_.data(), output_.size() - room.size()};
      decoded_bytes_ += std::ssize(decoded_);
      stuck = encoded_.size() == offered;
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<ByteStream> source_;
  const std::unique_ptr<Decoder> decoder_;
  std::vector<char> input_ = std::vector<char>(kBlockBytes);
  std::vector<char> output_ = std::vector<char>(kBlockBytes);
  absl::Span<char> encoded_;  // What is left of `input_`.
  absl::Span<char> decoded_;  // What is left of `output_`.
  int64_t offset_ = 0;
  int64_t decoded_bytes_ = 0;
};

std::unique_ptr<Decoder> DecoderFor(absl::string_view start) {
  if (absl::StartsWith(start, "\x1f\x8b\x08")) return std::make_unique<Inflater>();
  // The second is a skippable frame, with which pzstd begins.
  if (start == "\x28\xb5\x2f\xfd" || start == "\x50\x2a\x4d\x18") {
    return std::make_unique<ZstdDecoder>();
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ByteStream>> ByteStream::Open(const std::string& path,
                                                             const FileAccess& files,
                                                             Compression compression) {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<InputFile> file, InputFile::Open(path, files));
  std::unique_ptr<Decoder> decoder;
  if (compression == Compression::kZlib) decoder = std::make_unique<Inflater>();
  if (compression == Compression::kByMagic) {
    std::string start(std::min<int64_t>(4, file->size()), '\0');
    KILN_RETURN_IF_ERROR(file->Read(0, std::ssize(start), start.data()));
    decoder = DecoderFor(start);
  }
  auto plain = std::make_unique<PlainStream>(path, std::move(file));
  if (decoder == nullptr) return plain;
  return std::make_unique<DecodedStream>(std::move(plain), std::move(decoder));
}

absl::StatusOr<std::unique_ptr<ByteStream>> ByteStream::OpenText(const std::string& path,
                                                                 const FileAccess& files,
                                                                 const std::string& encoding) {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<ByteStream> bytes, Open(path, files));
  if (encoding.empty() || absl::EqualsIgnoreCase(encoding, "utf-8")) return bytes;
  auto decoder = std::make_unique<Transcoder>(encoding);
  if (!decoder->is_open()) {
    return Invalid("--encoding %s is unknown; `iconv --list` shows the names", encoding);
  }
  return std::make_unique<DecodedStream>(std::move(bytes), std::move(decoder));
}

absl::Status ByteStream::ReadExactly(int64_t count, void* into) {
  KILN_ASSIGN_OR_RETURN(const int64_t got, Read(count, into));
  return got == count ? absl::OkStatus() : Truncated(path());
}

}  // namespace kiln

// The framing of TFRecord files: a length and its checksum, then a payload and its checksum.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file_access.h"
#include "formats/rows/byte_stream.h"

namespace kiln {

void AppendRecord(absl::string_view payload, std::string& out);

// Removes the first of the records that RecordFile::Read gave. Nothing if its checksum is wrong.
std::optional<absl::string_view> TakeRecord(absl::string_view& records);

// Finds where records end, in a plain file or one of gzip, zlib or zstd. Offsets are those of the
// uncompressed bytes. Not thread-safe.
class RecordFile {
 public:
  static absl::StatusOr<RecordFile> Open(const std::string& path, const FileAccess& files);

  // Appends the next record to `records`, framed as it is, unless the file has ended. A bad length
  // leaves no way to find the one after, and is an error.
  absl::StatusOr<bool> Read(std::string& records);
  absl::Status Seek(int64_t offset);

  int64_t offset() const { return stream_->offset() - std::ssize(buffer_) + used_; }
  double fraction() const;

 private:
  // The next `bytes` bytes, or all that are left.
  absl::StatusOr<absl::string_view> Peek(int64_t bytes);
  absl::Status Damaged(absl::string_view what) const;

  std::unique_ptr<ByteStream> stream_;
  std::string buffer_;
  int64_t used_ = 0;
};

}  // namespace kiln

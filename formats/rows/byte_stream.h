// The contents of a file, from front to back, whether or not it is compressed.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/file_access.h"
#include "formats/granted_file.h"

namespace kiln {

// Offsets count the bytes that Read gives. Errors name the file, and compressed data that is cut
// short or damaged is DATA_LOSS. Not thread-safe.
class ByteStream {
 public:
  enum class Compression : uint8_t {
    kByMagic,  // gzip or zstd, of any number of members, if the first bytes say so.
    kNone,
    kZlib,
  };

  static absl::StatusOr<std::unique_ptr<ByteStream>> Open(
      const std::string& path, const FileAccess& files,
      Compression compression = Compression::kByMagic);
  // The same as UTF-8, from any encoding that iconv knows. With none, the bytes are left unchecked.
  static absl::StatusOr<std::unique_ptr<ByteStream>> OpenText(const std::string& path,
                                                              const FileAccess& files,
                                                              const std::string& encoding);
  virtual ~ByteStream() = default;

  // Returns how many bytes it read, which is less than `count` only at the end.
  virtual absl::StatusOr<int64_t> Read(int64_t count, void* into) = 0;
  // DATA_LOSS if the stream ends first.
  absl::Status ReadExactly(int64_t count, void* into);
  // Free in a plain file. Other streams decode all that lies between, from the start if need be.
  // DATA_LOSS past the end.
  virtual absl::Status Seek(int64_t offset) = 0;

  virtual const std::string& path() const = 0;
  virtual int64_t offset() const = 0;
  virtual double fraction() const = 0;  // Of the file that has been read, roughly.
  // The file, for any thread to read at any offset, if its bytes are the stream's. Otherwise null.
  virtual std::shared_ptr<const InputFile> plain_file() const { return nullptr; }
};

}  // namespace kiln

// An array in a .npy file or an .npz archive, read some rows at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file_access.h"
#include "base/tensor.h"
#include "formats/npy_header.h"
#include "formats/rows/byte_stream.h"

namespace kiln {

// Errors name the file. Not thread-safe, nor are two arrays of one archive.
class StoredArray {
 public:
  // Gives the bytes of some rows, as a file of just those rows would have them. Any thread may call
  // it, once, even when the array is gone.
  using Loader = std::function<absl::StatusOr<Tensor>()>;

  static absl::StatusOr<StoredArray> OpenNpy(const std::string& path, std::string name,
                                             const FileAccess& files);
  // Scalars have no rows, and are left out.
  static absl::StatusOr<std::vector<StoredArray>> OpenNpz(const std::string& path,
                                                          const FileAccess& files);

  const std::string& name() const { return name_; }
  const std::string& path() const { return stream_->path(); }
  const NpyHeader& header() const { return header_; }
  int64_t rows() const { return header_.type.dims[0]; }

  // Reads the rows now, unless the file allows the loader to. Ranges should ascend.
  absl::StatusOr<Loader> Take(int64_t first, int64_t count);

 private:
  static absl::StatusOr<StoredArray> Open(std::unique_ptr<ByteStream> stream, std::string name,
                                          bool seeks_freely);
  absl::Status CheckLayout() const;
  int64_t width() const { return NumElements(DimSpan(header_.type.dims).subspan(1)); }
  int64_t row_bytes() const { return width() * header_.item_bytes; }

  absl::StatusOr<Tensor> ReadRowMajor(int64_t first, int64_t count);
  absl::StatusOr<Tensor> ReadColumnMajor(int64_t first, int64_t count);
  absl::Status ReadWindow(int64_t first, int64_t count);
  absl::Status CheckEnd();

  std::string name_;
  std::unique_ptr<ByteStream> stream_;
  bool seeks_freely_ = false;
  NpyHeader header_;
  int64_t start_ = 0;  // Of the first element.

  // In Fortran order a row is strewn over the whole file, so many are gathered at once.
  Tensor window_;  // Column, row and byte.
  int64_t window_first_ = 0;
};

}  // namespace kiln

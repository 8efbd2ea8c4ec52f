// TensorFlow's checkpoints: PREFIX.index, and the shards PREFIX.data-00000-of-00002 and so on.
//
// Every file is reached through `files`. A checkpoint that is damaged, truncated or lacks a file is
// DATA_LOSS, and one that is not there at all is NOT_FOUND.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/file_access.h"
#include "base/tensor.h"
#include "formats/tensor_slice.h"

namespace kiln {

// Not thread-safe.
class CheckpointReader {
 public:
  // `files` must outlive the reader.
  static absl::StatusOr<std::unique_ptr<CheckpointReader>> Open(const std::string& prefix,
                                                                const FileAccess& files);
  virtual ~CheckpointReader() = default;

  // A variable or a slice of it, however it was partitioned when saved. NOT_FOUND if there is no
  // such name, and INVALID_ARGUMENT if it has another dtype, or another shape than the slice's.
  virtual absl::StatusOr<Tensor> Read(const std::string& name, DType dtype,
                                      const std::optional<TensorSlice>& slice) = 0;
};

struct CheckpointItem {
  std::string name;
  Tensor value;
  std::optional<TensorSlice> slice;  // If `value` is a piece of a partitioned variable.
};

// These two replace any checkpoint at `prefix` atomically: wherever they fail or the process dies,
// the files are the old checkpoint or the new one. That takes hard links; on a file system without
// them, dying between two renames leaves one that fails its checksums.
absl::Status WriteCheckpoint(const std::string& prefix, absl::Span<const CheckpointItem> items,
                             const FileAccess& files);

struct MergeOptions {
  bool skip_missing = false;    // Ignore sources that are not there, unless all are.
  bool remove_folders = false;  // Remove those of the sources' folders that are left empty.
};

// Moves the shards of `sources` into one checkpoint.
absl::Status MergeCheckpoints(absl::Span<const std::string> sources, const std::string& prefix,
                              MergeOptions options, const FileAccess& files);

}  // namespace kiln

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "formats/rows/row_writer.h"
#include "proto/job_record.pb.h"
#include "server/jobs/disk.h"

namespace kiln {

// A chunk's results, ready to be written.
struct EncodedChunk {
  stored::Part record;  // As for a part of this chunk alone, without the files.
  bool ends_part = false;
  std::vector<Piece> pieces;
  std::string rejects;  // Lines for the file of rejects.
};

// One part, under hidden names. Not thread-safe.
class PartWriter {
 public:
  PartWriter(std::filesystem::path folder, RowFormat format, Disk& disk)
      : folder_(std::move(folder)), format_(format), disk_(disk) {}
  PartWriter(const PartWriter&) = delete;
  PartWriter& operator=(const PartWriter&) = delete;
  // Deletes its files, unless they were handed on.
  ~PartWriter();

  // Whether the rows of `chunk` can share files with those that it has, if need be by padding.
  bool Admits(EncodedChunk& chunk) const;
  // The names that are escaped in a file's header are added to the count of its first chunk.
  absl::Status Append(EncodedChunk& chunk);
  // Writes the headers, which may hold the number of rows.
  absl::Status Close();
  // Waits until the files are on the disk, and gives the part's record.
  absl::StatusOr<stored::Part> Sync();
  // From now on the files belong to that record.
  void HandOn() { handed_on_ = true; }

  int64_t open_files() const { return std::ssize(drafts_) + 1; }

 private:
  struct Draft {
    std::filesystem::path path;
    OpenFile file;
    Piece first;  // Without its body.
    int64_t size = 0;
  };

  absl::Status Start(Draft& draft);
  absl::Status Append(Draft& draft, absl::string_view bytes);
  std::vector<Draft*> AllDrafts();

  const std::filesystem::path folder_;
  const RowFormat format_;
  Disk& disk_;
  stored::Part record_;
  std::vector<Draft> drafts_;
  Draft rejects_;  // It has no path until there are some.
  bool handed_on_ = false;
};

}  // namespace kiln

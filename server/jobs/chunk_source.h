#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "formats/rows/row_reader.h"
#include "proto/job_record.pb.h"
#include "server/jobs/job_setup.h"
#include "server/jobs/output_folder.h"

namespace kiln {

struct InputChunk {
  int64_t input = 0;
  stored::Place begin;
  stored::Place end;
  bool ends_part = false;
  bool ends_input = false;
  std::unique_ptr<RowChunk> unparsed;  // If it is null, the rows are in `rows`.
  Rows rows;
};

// Cuts the gaps of a job into chunks. Where it cuts depends on the input and the plan alone, and
// not on where a gap begins. Not thread-safe.
class ChunkSource {
 public:
  ChunkSource(const JobSetup& job, std::vector<Gap> gaps) : job_(job), gaps_(std::move(gaps)) {}

  bool done() const { return next_gap_ == gaps_.size(); }
  // Sets `chunk.input` even if it fails. Nothing follows a failure.
  absl::Status Next(InputChunk& chunk);

 private:
  absl::Status Read(const Gap& gap, InputChunk& chunk);
  absl::StatusOr<std::unique_ptr<RowChunk>> Take(int64_t count, InputChunk& chunk);
  absl::Status TakeGoodRows(int64_t count, InputChunk& chunk);

  const JobSetup& job_;
  const std::vector<Gap> gaps_;
  size_t next_gap_ = 0;
  std::unique_ptr<RowReader> reader_;  // Null between gaps.
  stored::Place place_;
};

}  // namespace kiln

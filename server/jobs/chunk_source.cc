#include "server/jobs/chunk_source.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "server/jobs/concat_rows.h"

namespace kiln {
namespace {

// Rejects wait in memory for the rest of their chunk, so past this many it is left short.
constexpr int64_t kMaxReplacedRows = 1 << 16;

}  // namespace

absl::Status ChunkSource::Next(InputChunk& chunk) {
  const Gap& gap = gaps_[next_gap_];
  chunk.input = gap.input;
  const absl::Status status = Read(gap, chunk);
  if (!status.ok() || chunk.ends_input || (gap.end && place_.rows() >= *gap.end)) {
    chunk.ends_part = true;
    reader_ = nullptr;
    next_gap_ = status.ok() ? next_gap_ + 1 : gaps_.size();
  }
  return status;
}

absl::Status ChunkSource::Read(const Gap& gap, InputChunk& chunk) {
  if (reader_ == nullptr) {
    place_ = gap.begin;
    KILN_ASSIGN_OR_RETURN(reader_, OpenRows(job_.inputs[gap.input], job_.read, *job_.files,
                                            {place_.offset(), place_.line()}));
  }
  const stored::JobPlan& plan = job_.plan;
  const int64_t left_in_part = plan.part_rows() - place_.planned() % plan.part_rows();
  const int64_t count = std::min(plan.chunk_rows(), left_in_part);
  chunk.begin = place_;
  if (job_.spec.skip_bad_rows() && !plan.mixes_rows().empty()) {
    KILN_RETURN_IF_ERROR(TakeGoodRows(count, chunk));
  } else {
    KILN_ASSIGN_OR_RETURN(chunk.unparsed, Take(count, chunk));
  }
  place_.set_offset(reader_->cursor().offset);
  place_.set_line(reader_->cursor().row);
  place_.set_planned(place_.planned() + count);
  place_.set_fraction(chunk.ends_input ? 1 : reader_->fraction());
  chunk.end = place_;
  chunk.ends_part = count == left_in_part;
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<RowChunk>> ChunkSource::Take(int64_t count, InputChunk& chunk) {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<RowChunk> taken, reader_->Next(count));
  const int64_t size = taken != nullptr ? taken->size() : 0;
  place_.set_rows(place_.rows() + size);
  chunk.ends_input = size < count;
  return taken;
}

// A model that mixes rows gets the batches that it would if the bad rows were not in the file. The
// price is that chunks are parsed one at a time.
absl::Status ChunkSource::TakeGoodRows(int64_t count, InputChunk& chunk) {
  std::vector<Rows> pieces;
  int64_t rejects = 0;
  while (count > 0 && !chunk.ends_input && rejects <= kMaxReplacedRows) {
    KILN_ASSIGN_OR_RETURN(const std::unique_ptr<RowChunk> taken, Take(count, chunk));
    if (taken == nullptr) break;
    KILN_ASSIGN_OR_RETURN(pieces.emplace_back(), taken->Parse());
    count -= pieces.back().count;
    rejects += std::ssize(pieces.back().rejects);
  }
  absl::StatusOr<Rows> rows = ConcatRows(std::move(pieces));
  if (!rows.ok()) return Annotate(rows.status(), job_.inputs[chunk.input].name);
  chunk.rows = *std::move(rows);
  return absl::OkStatus();
}

}  // namespace kiln

#include "server/jobs/part_writer.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "server/jobs/output_folder.h"
#include "server/jobs/stamps.h"

namespace kiln {

PartWriter::~PartWriter() {
  if (handed_on_) return;
  // What this leaves behind goes when the job next starts.
  for (const Draft* draft : AllDrafts()) disk_.Remove(draft->path).IgnoreError();
}

std::vector<PartWriter::Draft*> PartWriter::AllDrafts() {
  std::vector<Draft*> all;
  if (!rejects_.path.empty()) all.push_back(&rejects_);
  for (Draft& draft : drafts_) all.push_back(&draft);
  return all;
}

bool PartWriter::Admits(EncodedChunk& chunk) const {
  if (drafts_.empty() || chunk.pieces.empty()) return true;
  if (drafts_.size() != chunk.pieces.size()) return false;
  const auto same_shape = [](const stored::Part::Output& a, const stored::Part::Output& b) {
    return std::ranges::equal(a.dims(), b.dims());
  };
  if (!std::ranges::equal(record_.outputs(), chunk.record.outputs(), same_shape)) return false;
  // A chunk that starts a part must be left as it was, for a resumed job would see it so.
  std::vector<std::pair<size_t, Piece>> adapted;
  for (size_t i = 0; i < drafts_.size(); ++i) {
    const Piece& first = drafts_[i].first;
    if (chunk.pieces[i].suffix != first.suffix) return false;
    if (chunk.pieces[i].layout == first.layout) continue;
    Piece& piece = adapted.emplace_back(i, chunk.pieces[i]).second;
    AdaptPiece(format_, first.layout, piece);
    if (piece.layout != first.layout) return false;
  }
  for (auto& [i, piece] : adapted) chunk.pieces[i] = std::move(piece);
  return true;
}

absl::Status PartWriter::Start(Draft& draft) {
  draft.path = folder_ / NewDraftName();
  KILN_ASSIGN_OR_RETURN(draft.file, disk_.Create(draft.path));
  return absl::OkStatus();
}

absl::Status PartWriter::Append(Draft& draft, absl::string_view bytes) {
  const int64_t offset = std::exchange(draft.size, draft.size + std::ssize(bytes));
  return disk_.Write(draft.file, draft.path, offset, bytes);
}

absl::Status PartWriter::Append(EncodedChunk& chunk) {
  stored::Part& next = chunk.record;
  for (size_t i = drafts_.size(); i < chunk.pieces.size(); ++i) {
    next.set_escaped_cells(next.escaped_cells() + chunk.pieces[i].escaped_names);
  }
  if (record_.has_begin()) {
    *record_.mutable_end() = next.end();
    record_.set_ends_input(next.ends_input());
    record_.set_rows(record_.rows() + next.rows());
    record_.set_rejected_rows(record_.rejected_rows() + next.rejected_rows());
    record_.set_escaped_cells(record_.escaped_cells() + next.escaped_cells());
    if (record_.outputs().empty()) *record_.mutable_outputs() = next.outputs();
  } else {
    record_ = next;
  }
  for (size_t i = 0; i < chunk.pieces.size(); ++i) {
    const Piece& piece = chunk.pieces[i];
    if (i == drafts_.size()) {
      Draft& draft = drafts_.emplace_back(Draft{.first = {piece.suffix, piece.layout}});
      KILN_RETURN_IF_ERROR(Start(draft));
      draft.size = std::ssize(FileHeader(format_, draft.first, 0));  // Close writes it.
    }
    KILN_RETURN_IF_ERROR(Append(drafts_[i], piece.body));
  }
  if (chunk.rejects.empty()) return absl::OkStatus();
  if (rejects_.path.empty()) KILN_RETURN_IF_ERROR(Start(rejects_));
  return Append(rejects_, chunk.rejects);
}

absl::Status PartWriter::Close() {
  for (const Draft& draft : drafts_) {
    const std::string header = FileHeader(format_, draft.first, record_.rows());
    if (!header.empty()) KILN_RETURN_IF_ERROR(disk_.Write(draft.file, draft.path, 0, header));
  }
  return absl::OkStatus();
}

absl::StatusOr<stored::Part> PartWriter::Sync() {
  stored::Part record = record_;
  for (const Draft* draft : AllDrafts()) {
    KILN_RETURN_IF_ERROR(disk_.Sync(draft->file, draft->path));
    KILN_ASSIGN_OR_RETURN(const uint64_t stamp, StampFile(draft->path));
    stored::Part::File& file = *record.add_files();
    file.set_suffix(draft->first.suffix);
    file.set_draft(draft->path.filename());
    file.set_stamp(stamp);
  }
  return record;
}

}  // namespace kiln

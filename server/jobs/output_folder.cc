#include "server/jobs/output_folder.h"

#include <fcntl.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <system_error>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "server/jobs/stamps.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr char kSuccess[] = "_SUCCESS";

bool IsProperName(const std::string& name) {
  static const RE2 kPattern(
      R"(part-\d{6}-\d{12,}(\.[ct]sv|\.jsonl|\.tfrecord|(\..*)?\.npy)|_rejects/rows-\d{6}-\d{12,}\.jsonl)",
      RE2::Latin1);
  return RE2::FullMatch(name, kPattern);
}

bool IsDraftName(const std::string& name) {
  static const RE2 kPattern(R"(\.kiln-draft-[0-9a-f]{16})");
  return RE2::FullMatch(name, kPattern);
}

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

// Of the files in the folder and among its rejects.
absl::StatusOr<std::vector<std::string>> ListNames(const fs::path& output) {
  std::vector<std::string> names;
  for (const fs::path& below : {fs::path(), fs::path(kRejectsFolder)}) {
    const fs::path folder = below.empty() ? output : output / below;
    if (!Exists(folder)) continue;
    std::error_code error;
    // A link could lead out of the folders that the job may write to.
    if (fs::is_symlink(folder, error) || !fs::is_directory(folder, error)) {
      return absl::FailedPreconditionError(folder.string() + " is not a folder");
    }
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      names.push_back(below / entry->path().filename());
    }
    if (error) return absl::ErrnoToStatus(error.value(), "cannot list " + folder.string());
  }
  return names;
}

std::vector<Gap> FindGaps(absl::Span<const Survey::Kept> kept, int64_t inputs) {
  std::vector<Gap> gaps;
  const auto* next = kept.begin();
  for (int64_t input = 0; input < inputs; ++input) {
    stored::Place place;
    bool ended = false;
    for (; next != kept.end() && next->input == input; ++next) {
      const int64_t begin = next->part.begin().rows();
      if (begin > place.rows()) gaps.push_back({input, place, begin});
      place = next->part.end();
      ended = next->part.ends_input();
    }
    if (!ended) gaps.push_back({input, place});
  }
  return gaps;
}

}  // namespace

absl::StatusOr<fs::path> ResolveOutput(const std::string& path, const FileAccess& files) {
  KILN_ASSIGN_OR_RETURN(const fs::path resolved, files.Resolve(path, FileAccess::kWrite));
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

bool IsJobOutput(const fs::path& output, const fs::path& path) {
  const std::string name = path.lexically_relative(output);
  return IsProperName(name) || IsDraftName(name) || name == kSuccess;
}

std::string ProperName(const stored::Part& part, const stored::Part::File& file) {
  const std::string place = absl::StrFormat("%06d-%012d", part.input(), part.begin().rows());
  if (file.suffix().empty()) return absl::StrCat(kRejectsFolder, "/rows-", place, ".jsonl");
  return absl::StrCat("part-", place, file.suffix());
}

std::string NewDraftName() {
  std::random_device random;
  return absl::StrFormat(".kiln-draft-%08x%08x", random(), random());
}

uint64_t HashOf(const stored::JobPlan& plan) {
  Digest digest;
  digest.Add(plan.recipe()).Add(plan.batch_size()).Add(plan.chunk_rows()).Add(plan.part_rows());
  for (const std::string& name : plan.fed()) digest.Add(name);
  return digest.value();
}

bool Survey::keeps_all() const {
  return stale.empty() && std::ranges::all_of(kept, &Kept::in_place);
}

bool OutputFolder::IsAt(const std::string& name, const stored::Part::File& file) const {
  const absl::StatusOr<uint64_t> stamp = StampFile(job_.output / name);
  return stamp.ok() && *stamp == file.stamp();
}

absl::Status OutputFolder::RefuseStrangers(absl::Span<const stored::Part> parts) const {
  absl::flat_hash_set<std::string> ours;
  for (const stored::Part& part : parts) {
    for (const stored::Part::File& file : part.files()) ours.insert(ProperName(part, file));
  }
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListNames(job_.output));
  for (const std::string& name : names) {
    // A job that has succeeded has a part for each input, if only an empty one.
    const bool is_ours = name == kSuccess ? !parts.empty() : ours.contains(name);
    if (is_ours || (name != kSuccess && !IsProperName(name))) continue;
    return absl::FailedPreconditionError(
        absl::StrFormat("%s holds %s, which no job of this state folder wrote. Give the "
                        "--state-dir of the job that "
                        "did, or another --output, or remove that output",
                        job_.spec.output(), name));
  }
  return absl::OkStatus();
}

absl::StatusOr<Survey> OutputFolder::Inspect() const {
  KILN_ASSIGN_OR_RETURN(std::vector<stored::Part> parts, store_.Parts(id_));
  KILN_RETURN_IF_ERROR(RefuseStrangers(parts));
  absl::flat_hash_map<uint64_t, int64_t> numbers;
  for (int64_t i = 0; i < job_.inputs.size(); ++i) numbers.emplace(job_.inputs[i].stamp, i);
  const uint64_t plan = HashOf(job_.plan);

  Survey survey{.marked = Exists(job_.output / kSuccess)};
  for (stored::Part& part : parts) {
    const auto number = numbers.find(part.source());
    bool keep = part.plan() == plan && number != numbers.end() &&
                (job_.spec.skip_bad_rows() || part.rejected_rows() == 0);
    bool in_place = keep && number->second == part.input();
    for (const stored::Part::File& file : part.files()) {
      if (!keep || IsAt(ProperName(part, file), file)) continue;
      in_place = false;
      keep = IsAt(file.draft(), file);
    }
    if (keep) {
      survey.kept.push_back({std::move(part), number->second, in_place});
    } else {
      survey.stale.push_back(std::move(part));
    }
  }
  std::ranges::stable_sort(survey.kept, {}, &Survey::Kept::input);
  survey.gaps = FindGaps(survey.kept, std::ssize(job_.inputs));
  return survey;
}

absl::StatusOr<Survey> OutputFolder::Open() {
  KILN_RETURN_IF_ERROR(disk_.MakeFolder(job_.output));
  KILN_ASSIGN_OR_RETURN(lock_, LockPath(job_.output, O_RDONLY | O_DIRECTORY));
  KILN_ASSIGN_OR_RETURN(Survey survey, Inspect());
  if (survey.marked && !survey.is_complete()) {
    KILN_RETURN_IF_ERROR(disk_.Remove(job_.output / kSuccess));
    KILN_RETURN_IF_ERROR(Sync());
  }
  KILN_RETURN_IF_ERROR(RemoveStale(survey));
  KILN_RETURN_IF_ERROR(Renumber(survey));
  KILN_RETURN_IF_ERROR(RemoveDrafts());
  rmdir((job_.output / kRejectsFolder).c_str());  // Only if it is empty.
  return survey;
}

absl::Status OutputFolder::RemoveStale(const Survey& survey) {
  if (survey.stale.empty()) return absl::OkStatus();
  absl::flat_hash_set<absl::string_view> inputs;
  for (const JobInput& input : job_.inputs) inputs.insert(input.name);
  for (const stored::Part& part : survey.stale) {
    for (const stored::Part::File& file : part.files()) {
      // While it is still hidden, whatever has its proper name is someone else's.
      if (Exists(job_.output / file.draft())) continue;
      const fs::path path = job_.output / ProperName(part, file);
      KILN_RETURN_IF_ERROR(inputs.contains(part.input_name()) || !Exists(path)
                               ? disk_.Remove(path)
                               : SetAside(path, file));
    }
  }
  KILN_RETURN_IF_ERROR(Sync());
  return store_.ReplaceParts(id_, survey.stale, {});
}

// Nothing can make these results again, so it is for the user to delete them.
absl::Status OutputFolder::SetAside(const fs::path& path, const stored::Part::File& file) {
  KILN_ASSIGN_OR_RETURN(
      const fs::path folder,
      job_.files->Resolve((job_.output / kRemovedFolder).string(), FileAccess::kWrite));
  KILN_RETURN_IF_ERROR(disk_.MakeFolder(folder));
  const std::string unique = file.draft().substr(file.draft().rfind('-') + 1);
  KILN_RETURN_IF_ERROR(disk_.Rename(
      path, folder / absl::StrCat(path.stem().string(), ".", unique, path.extension().string())));
  return disk_.SyncFolder(folder);
}

// One part's new name may be another's old one, so all go through their hidden names.
absl::Status OutputFolder::Renumber(Survey& survey) {
  std::vector<stored::Part> before;
  std::vector<stored::Part> after;
  for (Survey::Kept& kept : survey.kept) {
    if (kept.in_place) continue;
    for (const stored::Part::File& file : kept.part.files()) {
      if (IsAt(file.draft(), file)) continue;
      KILN_RETURN_IF_ERROR(
          disk_.Rename(job_.output / ProperName(kept.part, file), job_.output / file.draft()));
    }
    before.push_back(kept.part);
    kept.part.set_input(kept.input);
    after.push_back(kept.part);
  }
  if (after.empty()) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(RefuseTakenNames(after));
  KILN_RETURN_IF_ERROR(Sync());
  KILN_RETURN_IF_ERROR(store_.ReplaceParts(id_, before, after));
  return Reveal(after);
}

absl::Status OutputFolder::RemoveDrafts() {
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> names, ListNames(job_.output));
  for (const std::string& name : names) {
    if (IsDraftName(name)) KILN_RETURN_IF_ERROR(disk_.Remove(job_.output / name));
  }
  return absl::OkStatus();
}

absl::Status OutputFolder::Publish(absl::Span<const stored::Part> parts) {
  KILN_RETURN_IF_ERROR(RefuseTakenNames(parts));
  KILN_RETURN_IF_ERROR(disk_.SyncFolder(job_.output));  // The drafts' names.
  KILN_RETURN_IF_ERROR(store_.ReplaceParts(id_, {}, parts));
  return Reveal(parts);
}

absl::Status OutputFolder::RefuseTakenNames(absl::Span<const stored::Part> parts) const {
  for (const stored::Part& part : parts) {
    for (const stored::Part::File& file : part.files()) {
      const fs::path path = job_.output / ProperName(part, file);
      if (!Exists(path)) continue;
      return absl::AlreadyExistsError(path.string() + " is in the way, and is not this job's");
    }
  }
  return absl::OkStatus();
}

absl::Status OutputFolder::Reveal(absl::Span<const stored::Part> parts) {
  for (const stored::Part& part : parts) {
    for (const stored::Part::File& file : part.files()) {
      if (file.suffix().empty()) {
        KILN_RETURN_IF_ERROR(
            job_.files->Resolve((job_.output / kRejectsFolder).string(), FileAccess::kWrite)
                .status());
        KILN_RETURN_IF_ERROR(disk_.MakeFolder(job_.output / kRejectsFolder));
      }
      KILN_RETURN_IF_ERROR(
          disk_.Rename(job_.output / file.draft(), job_.output / ProperName(part, file)));
    }
  }
  return absl::OkStatus();
}

absl::Status OutputFolder::Sync() {
  if (Exists(job_.output / kRejectsFolder))
    KILN_RETURN_IF_ERROR(disk_.SyncFolder(job_.output / kRejectsFolder));
  return disk_.SyncFolder(job_.output);
}

absl::Status OutputFolder::MarkSuccess() {
  KILN_RETURN_IF_ERROR(Sync());
  if (Exists(job_.output / kSuccess)) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(disk_.Create(job_.output / kSuccess).status());
  return Sync();
}

}  // namespace kiln

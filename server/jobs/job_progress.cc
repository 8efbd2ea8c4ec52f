#include "server/jobs/job_progress.h"

#include <algorithm>

#include "absl/time/clock.h"

namespace kiln {

namespace {

void Tally(const stored::Part& part, v1::JobStatus& status) {
  status.set_durable_rows(status.durable_rows() + part.rows());
  status.set_rejected_rows(status.rejected_rows() + part.rejected_rows());
  status.set_escaped_cells(status.escaped_cells() + part.escaped_cells());
  if (part.rows() > 0) status.set_parts(status.parts() + 1);
}

void CopyTotals(const v1::JobStatus& from, v1::JobStatus& to) {
  to.set_rows(from.durable_rows());
  to.set_durable_rows(from.durable_rows());
  to.set_rejected_rows(from.rejected_rows());
  to.set_escaped_cells(from.escaped_cells());
  to.set_parts(from.parts());
}

}  // namespace

void Recount(absl::Span<const stored::Part> parts, v1::JobStatus& status) {
  v1::JobStatus totals;
  for (const stored::Part& part : parts) Tally(part, totals);
  CopyTotals(totals, status);
}

JobProgress::JobProgress(const Engine& engine, const JobSetup& job, const Survey& survey)
    : start_(absl::Now()), devices_(engine, job.model ? job.model->devices() : std::vector<int>()) {
  double total = 0;
  for (const JobInput& input : job.inputs) {
    total += weights_.emplace_back(static_cast<double>(input.bytes + 1));
  }
  for (double& weight : weights_) weight /= total;
  for (const Survey::Kept& kept : survey.kept) {
    Tally(kept.part, durable_);
    reused_fraction_ += ShareOf(kept.part, kept.input);
  }
  durable_.set_reused_rows(durable_.durable_rows());
  durable_.set_fraction(reused_fraction_);
}

double JobProgress::ShareOf(const stored::Part& part, int64_t input) const {
  return weights_[input] * (part.end().fraction() - part.begin().fraction());
}

void JobProgress::AddWritten(const stored::Part& chunk) {
  absl::MutexLock lock(&mu_);
  written_fraction_ += ShareOf(chunk, chunk.input());
}

void JobProgress::AddDurable(const stored::Part& part) {
  absl::MutexLock lock(&mu_);
  Tally(part, durable_);
  durable_.set_fraction(durable_.fraction() + ShareOf(part, part.input()));
}

void JobProgress::Report(bool ended, v1::JobStatus& status) const {
  absl::MutexLock lock(&mu_);
  CopyTotals(durable_, status);
  status.set_reused_rows(durable_.reused_rows());

  devices_.Report(status);
  int64_t computed = 0;
  for (const v1::JobStatus::DeviceShare& share : status.devices()) computed += share.rows();
  if (!ended) status.set_rows(durable_.reused_rows() + computed);
  const double fraction = ended ? durable_.fraction() : reused_fraction_ + written_fraction_;
  status.set_fraction(std::clamp(fraction, 0.0, 1.0));

  const double seconds = absl::ToDoubleSeconds(absl::Now() - start_);
  status.set_rows_per_second(seconds > 0 ? static_cast<double>(computed) / seconds : 0);
  const bool foreseeable = !ended && written_fraction_ > 0;
  status.set_seconds_left(foreseeable ? seconds * (1 - status.fraction()) / written_fraction_ : -1);

  constexpr const char* kNames[] = {"reading", "parsing", "computing", "writing"};
  const auto* longest = std::max_element(nanos_.begin(), nanos_.end());
  status.set_bottleneck(*longest > 0 ? kNames[longest - nanos_.begin()] : "");
}

}  // namespace kiln

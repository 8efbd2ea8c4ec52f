// There is no thread of the batcher's own. Each request waits in a queue on its caller's thread,
// and the first in it leads: it takes a free seat and the waiting requests of its kind, runs them
// as one, and hands out their rows. So a lone request pays for a lock and no more.
//
// Batches form by themselves while every seat is taken. But when the cores that compute also read
// the sockets, requests wait unseen in those, and arrive one at a time. So a leader lingers for as
// many as were lately here at once, the crowd, though never longer than running them one by one
// would take. If they do not come, the crowd has shrunk to those who did.
#include "server/serving/batcher.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/limits.h"
#include "base/status.h"
#include "base/tensor_rows.h"
#include "server/models/row_independence.h"

namespace kiln {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(50);  // For a waiter's cancellation.
constexpr absl::Duration kBatchWarmUpTime = absl::Seconds(1);
constexpr double kCaution = 1.5;  // Times an estimate, before it is held against a deadline.

// One run that is far slower than most must not get the next requests refused.
void AddToAverage(absl::Duration sample, absl::Duration& average) {
  constexpr double kWeight = 0.125;
  if (average == absl::ZeroDuration()) average = sample;
  average += (std::min(sample, 2 * average) - average) * kWeight;
}

std::shared_ptr<const absl::Status> Unmergeable(absl::string_view why) {
  return std::make_shared<absl::Status>(absl::FailedPreconditionError(why));
}

}  // namespace

struct Batcher::Ticket {
  enum State : uint8_t { kWaiting, kRunning, kDone };

  absl::Span<const Tensor> feeds;
  Request& request;
  Kind kind;  // Null if it is to run alone.
  int64_t rows = 0;
  absl::Time arrival = absl::Now();
  State state = kWaiting;
  absl::CondVar changed;
  Outputs outputs = std::vector<Tensor>();
};

Batcher::Batcher(Setup setup, Metrics& metrics)
    : setup_(std::move(setup)),
      metrics_(metrics),
      kinds_(LimitOf(Limit::kPlans)),
      free_seats_(setup_.seats.rbegin(), setup_.seats.rend()) {}

Batcher::Kind Batcher::KindOf(absl::Span<const Tensor> feeds) {
  if (!setup_.options.enabled) return nullptr;
  if (feeds.empty()) return Unmergeable("it has no inputs");
  std::vector<TensorType> rows;
  for (const Tensor& feed : feeds) {
    if (feed.rank() == 0) return Unmergeable("an input is a scalar");
    if (feed.dims()[0] != feeds[0].dims()[0]) return Unmergeable("its inputs differ in length");
    rows.push_back(RowType(feed));
  }
  return *kinds_.GetOrMake(rows, [&] {
    return std::make_shared<const absl::Status>(
        CheckRowsAreIndependent(*program(), rows, BatchChecks::kRefuse));
  });
}

void Batcher::Examine(absl::Span<const Tensor> feeds) {
  Kind kind = KindOf(feeds);
  absl::MutexLock lock(&mu_);
  latest_kind_ = std::move(kind);
}

absl::Status Batcher::verdict() const {
  if (!setup_.options.enabled) return absl::FailedPreconditionError("--enable_batching is off");
  absl::MutexLock lock(&mu_);
  if (latest_kind_ != nullptr) return *latest_kind_;
  return absl::FailedPreconditionError("no request has shown the shapes of its inputs yet");
}

std::optional<std::vector<Tensor>> Batcher::sample() const {
  absl::MutexLock lock(&mu_);
  return sample_;
}

// Each size needs a plan. These waste a quarter of a batch at most:
// 2, 3, 4, 6, 8, 12, 16, 20, 24...
int64_t Batcher::PaddedSize(int64_t rows) const {
  const BatchOptions& options = setup_.options;
  const auto allowed = std::ranges::lower_bound(options.sizes, rows);
  if (allowed != options.sizes.end()) return *allowed;
  const auto power = static_cast<int64_t>(std::bit_floor<uint64_t>(rows));
  return std::min(RoundUp(rows, CeilDiv(power, power < 16 ? 2 : 4)), options.max_rows);
}

Batcher::Outputs Batcher::WarmUp(absl::Span<const Tensor> feeds, const Kind& kind,
                                 const Request& request) {
  const RunObserver observer{.interrupted = request.interrupted};
  Outputs outputs;
  for (const auto& replica : setup_.replicas) {
    if (replica == nullptr) continue;
    KILN_ASSIGN_OR_RETURN(outputs, replica->Fetch(feeds, observer));
  }
  {
    absl::MutexLock lock(&mu_);
    latest_kind_ = kind;
    if (sample_) return outputs;
    sample_.emplace(feeds.begin(), feeds.end());
  }
  if (kind == nullptr || !kind->ok() || feeds[0].dims()[0] == 0) return outputs;
  // Machine code serves every batch size once it has been made for a few.
  const absl::Time deadline = absl::Now() + kBatchWarmUpTime;
  for (int64_t rows = 2; rows <= setup_.options.max_rows && absl::Now() < deadline; rows *= 4) {
    std::vector<Tensor> batch;
    for (const Tensor& feed : feeds) {
      KILN_ASSIGN_OR_RETURN(batch.emplace_back(), RepeatRows(feed, PaddedSize(rows)));
    }
    if (!program()->Fetch(batch, observer).ok()) break;  // As for lack of memory.
  }
  return outputs;
}

Batcher::Outputs Batcher::Run(absl::Span<const Tensor> feeds, Request& request) {
  Kind kind = KindOf(feeds);
  if (request.warms_up) return WarmUp(feeds, kind, request);
  Ticket ticket{feeds, request};
  if (kind != nullptr && kind->ok() && feeds[0].dims()[0] >= setup_.min_rows &&
      feeds[0].dims()[0] < setup_.options.max_rows) {
    ticket.kind = kind;
    ticket.rows = feeds[0].dims()[0];
  }

  absl::MutexLock lock(&mu_);
  latest_kind_ = std::move(kind);
  KILN_RETURN_IF_ERROR(Admit(ticket));
  crowd_ = std::max(crowd_, ++present_);
  queue_.push_back(&ticket);
  queued_rows_ += ticket.rows;
  if (queue_.size() > 1 && StartTime() <= ticket.arrival) WakeFirst();
  while (ticket.state != Ticket::kDone) Await(ticket);
  return std::move(ticket.outputs);
}

// Under overload, a queue that takes all comers answers each just after its client has given up.
absl::Status Batcher::Admit(const Ticket& ticket) const {
  const Request& request = ticket.request;
  if (!free_seats_.empty() || request.deadline == absl::InfiniteFuture()) return absl::OkStatus();
  // All seats share the work ahead of it, but one runs all of its own batch.
  const int64_t mates =
      ticket.kind != nullptr ? std::min(std::ssize(queue_), setup_.options.max_rows) : 0;
  const double ahead =
      static_cast<double>(present_ - mates) / static_cast<double>(setup_.seats.size());
  const absl::Duration needed = request_time_ * (ahead + static_cast<double>(mates) + 1);
  // With nobody waiting, a refusal could leave a core idle.
  if (queue_.empty() || absl::Now() + needed * kCaution < request.deadline) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "the model is overloaded: behind its queue of %d, the answer would take about %.0f ms, which "
      "is too near the request's deadline",
      queue_.size(), absl::ToDoubleMilliseconds(needed)));
}

// When the first in the queue should run.
absl::Time Batcher::StartTime() const {
  if (free_seats_.empty()) return absl::InfiniteFuture();
  const Ticket& first = *queue_.front();
  if (first.kind == nullptr || present_ >= crowd_ || queued_rows_ >= setup_.options.max_rows) {
    return absl::InfinitePast();
  }
  const absl::Duration worth = std::min(setup_.options.patience, run_time_ * (crowd_ - 1));
  return std::min(first.arrival + worth, first.request.deadline - 2 * run_time_);
}

void Batcher::WakeFirst() {
  if (!queue_.empty() && !free_seats_.empty()) queue_.front()->changed.Signal();
}

// Takes one step towards the ticket's end.
void Batcher::Await(Ticket& ticket) {
  if (ticket.state == Ticket::kRunning) return ticket.changed.Wait(&mu_);
  const absl::Time now = absl::Now();
  const absl::Time start = queue_.front() == &ticket ? StartTime() : absl::InfiniteFuture();
  if (start <= now) {
    if (start != absl::InfinitePast()) crowd_ = present_;
    return Lead();
  }
  const absl::Time check = std::min(now + kPollInterval, ticket.request.deadline);
  ticket.changed.WaitWithDeadline(&mu_, std::min(start, check));
  if (ticket.state != Ticket::kWaiting || absl::Now() < check) return;
  mu_.Unlock();
  absl::Status status = ticket.request.interrupted();
  mu_.Lock();
  if (status.ok() || ticket.state != Ticket::kWaiting) return;
  ticket.outputs = std::move(status);
  ticket.state = Ticket::kDone;
  ticket.request.times.queue += absl::Now() - ticket.arrival;
  queue_.remove(&ticket);
  queued_rows_ -= ticket.rows;
  --present_;
  WakeFirst();
}

Batcher::Batch Batcher::TakeBatch() {
  const Kind kind = queue_.front()->kind;
  Batch batch;
  int64_t rows = 0;
  const absl::Time now = absl::Now();
  absl::Time deadline = absl::InfiniteFuture();  // The earliest in the batch.
  for (auto next = queue_.begin(); next != queue_.end() && (batch.empty() || kind != nullptr);) {
    Ticket* ticket = *next;
    const absl::Time earliest = std::min(deadline, ticket->request.deadline);
    const bool is_timely =
        batch.empty() || now + request_time_ * kCaution * (std::ssize(batch) + 1) <= earliest;
    if (ticket->kind != kind || rows + ticket->rows > setup_.options.max_rows || !is_timely) {
      ++next;
      continue;
    }
    deadline = earliest;
    next = queue_.erase(next);
    rows += ticket->rows;
    ticket->state = Ticket::kRunning;
    batch.push_back(ticket);
  }
  queued_rows_ -= rows;
  return batch;
}

void Batcher::Lead() {
  const int device = free_seats_.back();
  free_seats_.pop_back();
  const Batch batch = TakeBatch();
  WakeFirst();

  mu_.Unlock();
  const absl::Time start = absl::Now();
  RunTimes times;
  const bool is_answered = Perform(batch, device, times);
  mu_.Lock();

  free_seats_.push_back(device);
  // A run that was cut short tells only how long one takes at least.
  if (const absl::Duration took = times.queue + times.run;
      (is_answered && batch[0]->outputs.ok()) || took / std::ssize(batch) > request_time_) {
    AddToAverage(took, run_time_);
    AddToAverage(took / std::ssize(batch), request_time_);
  }
  const auto ahead = queue_.begin();
  for (Ticket* ticket : batch) {
    ticket->request.times += times;
    ticket->request.times.queue += start - std::exchange(ticket->arrival, absl::Now());
    if (is_answered) {
      ticket->state = Ticket::kDone;
      --present_;
    } else {
      // One request's bad row must not fail the others, so each runs again by itself.
      ticket->state = Ticket::kWaiting;
      ticket->kind = nullptr;
      ticket->rows = 0;
      queue_.insert(ahead, ticket);
    }
    ticket->changed.Signal();
  }
  WakeFirst();
}

// Gives each ticket its outputs, unless there are several and their run fails.
bool Batcher::Perform(const Batch& batch, int device, RunTimes& times) const {
  const Program& program = *setup_.replicas[device];
  const RunObserver observer{.interrupted =
                                 [&] {
                                   absl::Status status;
                                   for (const Ticket* ticket : batch) {
                                     status = ticket->request.interrupted();
                                     if (status.ok()) break;
                                   }
                                   return status;
                                 },
                             .times = &times};
  if (batch.size() == 1) {
    batch[0]->outputs = program.Fetch(batch[0]->feeds, observer);
  } else {
    const Outputs merged = RunMerged(batch, program, observer);
    if (!merged.ok()) return false;
    for (int64_t first = 0; Ticket * ticket : batch) {
      std::vector<Tensor>& own = ticket->outputs.emplace();
      for (const Tensor& output : *merged) own.push_back(SliceRows(output, first, ticket->rows));
      first += ticket->rows;
    }
  }
  metrics_.RecordRun(setup_.model, device, std::ssize(batch));
  return true;
}

Batcher::Outputs Batcher::RunMerged(const Batch& batch, const Program& program,
                                    const RunObserver& observer) const {
  int64_t rows = 0;
  for (const Ticket* ticket : batch) rows += ticket->rows;
  const int64_t padded = PaddedSize(rows);
  std::vector<Tensor> feeds;
  for (size_t i = 0; i < batch[0]->feeds.size(); ++i) {
    std::vector<Tensor> pieces;
    for (const Ticket* ticket : batch) pieces.push_back(ticket->feeds[i]);
    // A row that was really sent, since the model may refuse zeros.
    pieces.insert(pieces.end(), padded - rows, SliceRows(batch[0]->feeds[i], 0, 1));
    KILN_ASSIGN_OR_RETURN(feeds.emplace_back(), ConcatRows(pieces));
  }
  KILN_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, program.Fetch(feeds, observer));
  for (const Tensor& output : outputs) {
    if (output.rank() == 0 || output.dims()[0] != padded) return absl::InternalError("lost rows");
  }
  return outputs;
}

}  // namespace kiln

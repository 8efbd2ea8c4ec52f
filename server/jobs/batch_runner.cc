#include "server/jobs/batch_runner.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/tensor_rows.h"

namespace kiln {
namespace {

bool IsDeviceFault(const absl::Status& status) {
  return absl::IsInternal(status) || absl::IsUnavailable(status) || absl::IsUnknown(status) ||
         absl::IsAborted(status) || absl::IsDataLoss(status) || absl::IsResourceExhausted(status) ||
         absl::IsDeadlineExceeded(status);
}

bool IsDataFault(const absl::Status& status) {
  return absl::IsInvalidArgument(status) || absl::IsOutOfRange(status);
}

// `refused` has positions in `rows`, in ascending order.
void MoveToRejects(std::vector<Reject> refused, Rows& rows) {
  std::vector<int64_t> keep;
  auto next = refused.begin();
  for (int64_t row = 0; row < rows.count; ++row) {
    if (next != refused.end() && next->row == row) {
      (next++)->row = rows.numbers[row];
    } else {
      keep.push_back(row);
    }
  }
  std::ranges::move(rows.rejects, std::back_inserter(refused));
  std::ranges::stable_sort(refused, {}, &Reject::row);
  rows = SelectRows(rows, keep);
  rows.rejects = std::move(refused);
}

}  // namespace

DeviceRoster::DeviceRoster(const Engine& engine, std::vector<int> devices)
    : engine_(engine), devices_(std::move(devices)), entries_(engine.devices().size()) {}

void DeviceRoster::Retire(int device, const absl::Status& reason) {
  absl::MutexLock lock(&mu_);
  if (entries_[device].retired.exchange(true)) return;
  entries_[device].reason = reason;
  last_reason_ = Annotate(reason, Print(engine_.devices()[device]));
}

absl::StatusOr<int> DeviceRoster::Substitute() const {
  absl::MutexLock lock(&mu_);
  for (int device : devices_) {
    if (!is_retired(device)) return device;
  }
  return Annotate(last_reason_, "every device has failed");
}

void DeviceRoster::Report(v1::JobStatus& status) const {
  absl::MutexLock lock(&mu_);
  status.clear_devices();
  for (int device : devices_) {
    v1::JobStatus::DeviceShare& share = *status.add_devices();
    share.set_device(Print(engine_.devices()[device]));
    share.set_rows(entries_[device].rows);
    if (is_retired(device)) share.set_error(entries_[device].reason.ToString());
  }
}

BatchRunner::BatchRunner(const JobModel& model, const stored::JobPlan& plan, DeviceRoster& roster,
                         int device, const RunObserver& observer)
    : model_(model),
      plan_(plan),
      roster_(roster),
      device_(device),
      observer_(observer),
      fetched_(model.outputs().size()),
      pieces_(model.outputs().size()) {
  observer_.on_fetch = [this](Fetched fetched) {
    fetched_[fetched.index] = std::move(fetched.value);
  };
}

absl::StatusOr<std::vector<Tensor>> BatchRunner::Run(Rows& rows, bool stop_at_reject) {
  for (std::vector<Tensor>& pieces : pieces_) pieces.clear();
  refused_.clear();
  for (int64_t first = 0; first < rows.count; first += plan_.batch_size()) {
    const int64_t count = std::min(plan_.batch_size(), rows.count - first);
    KILN_RETURN_IF_ERROR(RunHalving(rows, first, count, stop_at_reject));
  }
  feeds_.clear();
  if (!refused_.empty()) MoveToRejects(refused_, rows);
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < pieces_.size() && !pieces_[i].empty(); ++i) {
    absl::StatusOr<Tensor> output = ConcatRows(pieces_[i]);
    if (!output.ok()) return Annotate(output.status(), "the output " + model_.outputs()[i]);
    outputs.push_back(*std::move(output));
    pieces_[i].clear();
  }
  return outputs;
}

absl::Status BatchRunner::RunHalving(const Rows& rows, int64_t first, int64_t count,
                                     bool stop_at_reject) {
  if (stop_at_reject && !refused_.empty()) return absl::OkStatus();
  const int64_t padded = PaddedSize(count);
  KILN_RETURN_IF_ERROR(Feed(rows, first, count, padded));
  const absl::Status status = RunOnAnyDevice();
  if (status.ok()) {
    KILN_RETURN_IF_ERROR(Collect(count, padded));
    return padded > count && !plan_.mixes_rows().empty() ? CheckPaddingIsIdle(count) : status;
  }
  if (!IsDataFault(status)) return status;
  if (count == 1) {
    refused_.push_back({first, absl::StrCat("the model refused it: ", status.message())});
    return absl::OkStatus();
  }
  if (!plan_.mixes_rows().empty()) {
    return Annotate(status, absl::StrFormat("the model refused the batch of rows %d to %d, which "
                                            "cannot be split since it mixes rows",
                                            rows.numbers[first], rows.numbers[first + count - 1]));
  }
  KILN_RETURN_IF_ERROR(RunHalving(rows, first, count / 2, stop_at_reject));
  return RunHalving(rows, first + count / 2, count - count / 2, stop_at_reject);
}

int64_t BatchRunner::PaddedSize(int64_t count) const {
  if (model_.fixed_batch() > 0) return plan_.batch_size();
  if (!plan_.mixes_rows().empty()) return count;
  // Each size needs a plan, so many small files would otherwise spend their time compiling.
  const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(count));
  return std::min(plan_.batch_size(), std::max(size, kMinFreeBatch));
}

// The compiler cannot follow the rows of a graph that has its batch size written into it, as in a
// Reshape. Such a batch, which has just run, must give the same bits when padded with zeros.
absl::Status BatchRunner::CheckPaddingIsIdle(int64_t count) {
  for (Tensor& feed : feeds_) {
    KILN_ASSIGN_OR_RETURN(Tensor zeros, Tensor::Allocate(feed.type()));
    std::fill_n(zeros.mutable_data(), zeros.bytes(), std::byte{0});
    const Tensor pieces[] = {SliceRows(feed, 0, count),
                             SliceRows(zeros, count, feed.dims()[0] - count)};
    KILN_ASSIGN_OR_RETURN(feed, ConcatRows(pieces));
  }
  const absl::Status status = RunOnAnyDevice();
  if (!status.ok() && !IsDataFault(status)) return status;
  const auto is_same = [&](const Tensor& value, const std::vector<Tensor>& pieces) {
    return value.rank() > 0 && value.dims()[0] >= count &&
           Identical(SliceRows(value, 0, count), pieces.back());
  };
  if (status.ok() && std::ranges::equal(fetched_, pieces_, is_same)) return status;
  return absl::FailedPreconditionError(absl::StrFormat(
      "the last batch has %d rows, the model takes exactly %d, and the answers depend on the "
      "padding. Give each input a multiple of %d good rows",
      count, plan_.batch_size(), plan_.batch_size()));
}

absl::Status BatchRunner::Feed(const Rows& rows, int64_t first, int64_t count, int64_t padded) {
  feeds_.clear();
  for (size_t i = 0; i < rows.fields.size(); ++i) {
    if (rows.fields[i].has_value() != model_.is_fed(i)) {
      return Invalid("some of the job's rows have the optional input %s, and others lack it",
                     model_.fields()[i].name);
    }
    if (!model_.is_fed(i)) continue;
    Tensor& feed = feeds_.emplace_back(SliceRows(rows.fields[i], first, count));
    if (padded > count) {
      KILN_ASSIGN_OR_RETURN(feed, RepeatRows(feed, padded));
    }
    if (model_.unbatched()) feed = feed.Reshaped(RowType(feed).dims);
  }
  return absl::OkStatus();
}

absl::Status BatchRunner::RunOnAnyDevice() {
  while (true) {
    if (roster_.is_retired(device_)) {
      KILN_ASSIGN_OR_RETURN(device_, roster_.Substitute());
    }
    absl::Status status = model_.program(device_).Run(feeds_, observer_);
    if (status.ok() || !IsDeviceFault(status)) return status;
    roster_.Retire(device_, status);
  }
}

absl::Status BatchRunner::Collect(int64_t count, int64_t padded) {
  for (size_t i = 0; i < fetched_.size(); ++i) {
    Tensor value = std::move(fetched_[i]);
    const bool has_rows = value.rank() > 0 && value.dims()[0] == padded;
    if (model_.unbatched() || (padded == 1 && !has_rows)) {  // As after a Squeeze of every axis.
      value = value.Reshaped(Join({1}, value.dims()));
    } else if (!has_rows) {
      return Invalid(
          "the output %s has the shape %s for a batch of %d, but a job needs a row of output for "
          "each row of input; name other outputs with --fetch",
          model_.outputs()[i], Print(value.dims()), padded);
    }
    pieces_[i].push_back(padded > count ? SliceRows(value, 0, count) : std::move(value));
  }
  roster_.Count(device_, count);
  return absl::OkStatus();
}

}  // namespace kiln

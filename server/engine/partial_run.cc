#include "server/engine/partial_run.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "base/status.h"
#include "server/engine/routine.h"

namespace kiln {
namespace {

// The positions of `names`, which are struck from `open`.
absl::StatusOr<std::vector<int>> Claim(absl::Span<const std::string> names,
                                       std::vector<std::string>& open) {
  // A fetch may have been declared several times. Its first position is last here.
  absl::flat_hash_map<std::pair<absl::string_view, int>, std::vector<int>> places;
  for (int i = static_cast<int>(open.size()) - 1; i >= 0; --i) {
    if (!open[i].empty()) places[SplitPort(open[i])].push_back(i);
  }
  std::vector<int> positions;
  for (const std::string& name : names) {
    std::vector<int>& left = places[SplitPort(name)];
    if (left.empty()) {
      return Invalid("\"%s\" was not declared for this partial run, or has been used",
                     absl::CEscape(name));
    }
    positions.push_back(left.back());
    left.pop_back();
  }
  for (const int position : positions) open[position].clear();
  return positions;
}

}  // namespace

PartialRun::PartialRun(std::shared_ptr<const Program> program, const ProgramSpec& spec)
    : program_(std::move(program)),
      execution_(program_->routine().SettleWithoutFeeds()),
      open_feeds_(spec.feeds),
      open_fetches_(spec.fetches),
      results_(spec.fetches.size()) {}

absl::StatusOr<std::vector<Tensor>> PartialRun::Continue(absl::Span<const std::string> feed_names,
                                                         absl::Span<const Tensor> feeds,
                                                         absl::Span<const std::string> fetch_names,
                                                         RunObserver observer) {
  absl::MutexLock lock(&mu_);
  std::vector<std::string> open_feeds = open_feeds_;
  std::vector<std::string> open_fetches = open_fetches_;
  KILN_ASSIGN_OR_RETURN(const std::vector<int> fed, Claim(feed_names, open_feeds));
  KILN_ASSIGN_OR_RETURN(const std::vector<int> fetched, Claim(fetch_names, open_fetches));
  std::vector<Tensor> arrivals(open_feeds.size());
  for (size_t i = 0; i < fed.size(); ++i) {
    KILN_RETURN_IF_ERROR(program_->routine().CheckFeed(fed[i], feeds[i]));
    arrivals[fed[i]] = feeds[i];
  }

  open_feeds_ = std::move(open_feeds);
  observer.on_fetch = [results = results_.data()](Fetched each) {
    results[each.index] = std::move(each.value);
  };
  const absl::Status status = execution_.Resume(arrivals, observer);
  has_failed_ = !status.ok();
  KILN_RETURN_IF_ERROR(status);
  std::vector<Tensor> values;
  for (size_t i = 0; i < fetched.size(); ++i) {
    if (!values.emplace_back(results_[fetched[i]]).has_value()) {
      return Invalid("\"%s\" cannot be computed from the feeds so far",
                     absl::CEscape(fetch_names[i]));
    }
  }
  open_fetches_ = std::move(open_fetches);
  return values;
}

bool PartialRun::is_done() const {
  absl::MutexLock lock(&mu_);
  return has_failed_ || (std::ranges::all_of(open_feeds_, &std::string::empty) &&
                         std::ranges::all_of(open_fetches_, &std::string::empty));
}

}  // namespace kiln

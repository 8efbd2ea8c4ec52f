#include "cli/timeline.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/profile.h"

namespace kiln {
namespace {

constexpr absl::string_view kTask = "task";

absl::string_view CategoryOf(Activity::Kind kind) {
  return kind == Activity::Kind::kKernel    ? "kernel"
         : kind == Activity::Kind::kCluster ? "cluster"
                                            : "host op";
}

std::string Quoted(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/true,
                                   nlohmann::json::error_handler_t::replace);
}

std::string LaneName(absl::string_view kind, int process, int thread, const std::string& name) {
  return absl::StrFormat(R"({"ph":"M","name":"%s_name","pid":%d,"tid":%d,"args":{"name":%s}})",
                         kind, process, thread, Quoted(name));
}

}  // namespace

void Timeline::Add(const Activity& activity) {
  thread_local int thread = gettid();
  const KernelEvent& event = activity.event;
  absl::MutexLock lock(&mu_);
  if (event.start >= full_at_) return;
  const size_t label = labels_.size();
  labels_.push_back({std::string(event.description)});
  if (activity.kind != Activity::Kind::kCluster) {
    labels_.back().nodes = NodeNames(activity, event.origins);
  }
  slices_.push_back(
      {CategoryOf(activity.kind), activity.device, {thread, event.start, event.end}, label});
  for (const TaskEvent& task : event.tasks)
    slices_.push_back({kTask, activity.device, task, label});
  if (slices_.size() >= max_slices_) full_at_ = std::min(full_at_, event.end);
}

bool Timeline::is_cut_short() const {
  absl::MutexLock lock(&mu_);
  return full_at_ != absl::InfiniteFuture();
}

std::string Timeline::Json(absl::Span<const DeviceName> devices) const {
  absl::MutexLock lock(&mu_);
  std::vector<std::string> events;
  // Viewers expect a thread to belong to one process, so each lane gets a number of its own.
  std::map<std::pair<int, int>, int> lanes;
  std::set<int> named;
  for (const Slice& slice : slices_) {
    const int process = slice.device + 1;
    const auto next = static_cast<int>(devices.size() + lanes.size()) + 1;
    const auto [lane, is_new] = lanes.try_emplace({process, slice.when.thread}, next);
    if (named.insert(process).second) {
      events.push_back(LaneName("process", process, next, Print(devices[slice.device])));
    }
    if (is_new) {
      const int thread = slice.when.thread;
      events.push_back(LaneName("thread", process, next,
                                thread == getpid() ? "caller" : absl::StrCat("worker ", thread)));
    }
    const Label& label = labels_[slice.label];
    const bool has_nodes = slice.category != kTask && !label.nodes.empty();
    events.push_back(absl::StrFormat(
        R"({"ph":"X","cat":"%s","name":%s,"pid":%d,"tid":%d,"ts":%.3f,"dur":%.3f%s})",
        slice.category, Quoted(label.name), process, lane->second,
        absl::ToDoubleMicroseconds(slice.when.start - origin_),
        absl::ToDoubleMicroseconds(slice.when.end - slice.when.start),
        has_nodes ? R"(,"args":{"nodes":)" + Quoted(absl::StrJoin(label.nodes, ", ")) + "}" : ""));
  }
  return absl::StrCat(R"({"displayTimeUnit":"ns","traceEvents":[)", "\n",
                      absl::StrJoin(events, ",\n"), "\n]}\n");
}

}  // namespace kiln

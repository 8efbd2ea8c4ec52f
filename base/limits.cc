#include "base/limits.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <limits>

#include "absl/strings/str_cat.h"
#include "base/cgroup.h"
#include "base/shape.h"

namespace kiln {
namespace {

using enum Limit;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
constexpr int64_t kInt32 = std::numeric_limits<int32_t>::max();
constexpr int64_t kPetabyte = int64_t{1} << 50;
constexpr int64_t kMillion = 1'000'000;

constexpr LimitInfo kLimits[] = {
    {kMemoryBytes, "--max-memory-bytes", "Memory for everything", 0, kPetabyte},
    {kTensorBytes, "--max-tensor-bytes", "One tensor, graph or run's feeds", 0, kPetabyte},
    {kMessageBytes, "--max-message-bytes", "One gRPC message or HTTP body", kInt32, kInt32},
    {kNodes, "--max-nodes", "Nodes in a graph and its functions", 10 * kMillion, kInt32, kInvalid},
    {kRank, "--max-rank", "The rank of a feed or a constant", kMaxRank, kMaxRank, kInvalid},
    {kNesting, "--max-nesting", "Nesting in a message or in JSON", 100, 200, kInvalid},
    {kSessions, "--max-sessions", "Open TensorFlow sessions", 1024, kMillion},
    {kIdleSeconds, "--max-idle-seconds", "How long a session may go unused", 86'400, kInt32},
    {kQueue, "--max-queue", "Requests that run or wait to", 512, kMillion},
    {kCalls, "--max-calls", "gRPC calls at once, and HTTP connections", 1024, kMillion},
    {kStallSeconds, "--max-stall-seconds", "How long a client may hold a transfer up", 60,
     kMillion},
    {kCompileSeconds, "--max-compile-seconds", "Time to compile one cluster", 600, kInt32},
    {kGraphs, "--max-graphs", "Registered graphs to keep", 1024, kMillion},
    {kPrograms, "--max-programs", "Sets of feeds and fetches to keep for a graph", 64, kMillion},
    {kPlans, "--max-plans", "Sets of shapes to keep for a cluster", 64, kMillion},
};

constexpr size_t Row(Limit limit) { return static_cast<size_t>(limit); }

static_assert(std::ranges::all_of(kLimits, [](const LimitInfo& info) {
  return &info == &kLimits[Row(info.limit)];
}));

std::atomic<int64_t> chosen[std::size(kLimits)];

int64_t AvailableMemory() {
  static const int64_t kBytes =
      std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), MemoryQuota().value_or(kPetabyte));
  return kBytes;
}

}  // namespace

absl::Span<const LimitInfo> AllLimits() { return kLimits; }

int64_t LimitOf(Limit limit) {
  if (const int64_t value = chosen[Row(limit)].load(std::memory_order_relaxed)) return value;
  if (limit == kMemoryBytes) return AvailableMemory();
  if (limit == kTensorBytes) return LimitOf(kMemoryBytes) / 2;
  return kLimits[Row(limit)].usual;
}

void SetLimit(Limit limit, int64_t value) { chosen[Row(limit)] = value; }

std::string PrintLimit(Limit limit) {
  return absl::StrCat("the limit of ", LimitOf(limit), " (", kLimits[Row(limit)].flag, ")");
}

absl::Status OverLimit(Limit limit, absl::string_view what) {
  return {kLimits[Row(limit)].code, absl::StrCat(what, " is over ", PrintLimit(limit))};
}

}  // namespace kiln

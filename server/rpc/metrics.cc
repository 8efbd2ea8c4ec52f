#include "server/rpc/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <exception>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

using prometheus::MetricFamily;

prometheus::Family<prometheus::Counter>& AddCounter(prometheus::Registry& registry,
                                                    const char* name, const char* help) {
  return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
}

// The engine counts for itself, so each scrape copies its totals.
class EngineMetrics final : public prometheus::Collectable {
 public:
  explicit EngineMetrics(const Engine& engine) : engine_(engine) {}

  std::vector<MetricFamily> Collect() const override {
    const EngineStats stats = engine_.stats();
    prometheus::Registry registry;
    AddCounter(registry, "kiln_compile_seconds_total", "Time spent lowering and compiling clusters")
        .Add({})
        .Increment(absl::ToDoubleSeconds(stats.compile_time));

    auto& hits = AddCounter(registry, "kiln_cache_hits_total", "Lookups that found their entry");
    auto& misses = AddCounter(registry, "kiln_cache_misses_total", "Lookups that had to make it");
    for (const auto& [name, cache] :
         {std::pair{"program", stats.programs}, {"plan", stats.plans}, {"kernel", stats.kernels}}) {
      hits.Add({{"cache", name}}).Increment(static_cast<double>(cache.hits));
      misses.Add({{"cache", name}}).Increment(static_cast<double>(cache.misses));
    }

    auto& busy = AddCounter(registry, "kiln_device_busy_seconds_total",
                            "The sum of the running times of a device's clusters");
    for (size_t i = 0; i < stats.busy_time.size(); ++i) {
      busy.Add({{"device", Print(engine_.devices()[i])}})
          .Increment(absl::ToDoubleSeconds(stats.busy_time[i]));
    }
    return registry.Collect();
  }

 private:
  const Engine& engine_;
};

}  // namespace

struct Metrics::State {
  std::shared_ptr<EngineMetrics> engine;
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  prometheus::Family<prometheus::Counter>& requests =
      AddCounter(*registry, "kiln_requests_total", "Finished requests, by method and status code");
  prometheus::Family<prometheus::Histogram>& latency =
      prometheus::BuildHistogram()
          .Name("kiln_request_seconds")
          .Help("Time from a request's arrival to its end")
          .Register(*registry);
  prometheus::Histogram::BucketBoundaries buckets = {
      1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60};
  std::optional<prometheus::Exposer> exposer;
};

Metrics::Metrics(const Engine& engine)
    : state_(new State{.engine = std::make_shared<EngineMetrics>(engine)}) {}

Metrics::~Metrics() = default;

absl::StatusOr<int> Metrics::Listen(const std::string& address) {
  try {
    state_->exposer.emplace(address);
  } catch (const std::exception&) {  // prometheus-cpp's only way to fail; its text says nothing.
    return absl::UnavailableError(absl::StrCat("cannot serve metrics on ", address,
                                               ": the port is taken, or the host is not this one"));
  }
  state_->exposer->RegisterCollectable(state_->registry);
  state_->exposer->RegisterCollectable(state_->engine);
  return state_->exposer->GetListeningPorts().front();
}

void Metrics::RecordRequest(absl::string_view method, absl::StatusCode code,
                            absl::Duration latency) {
  const std::string name(method);
  state_->requests.Add({{"method", name}, {"code", absl::StatusCodeToString(code)}}).Increment();
  state_->latency.Add({{"method", name}}, state_->buckets).Observe(absl::ToDoubleSeconds(latency));
}

std::string Metrics::Text() const {
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(state_->registry->Collect()) +
         serializer.Serialize(state_->engine->Collect());
}

}  // namespace kiln

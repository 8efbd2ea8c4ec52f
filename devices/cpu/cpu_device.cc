#include "devices/cpu/cpu_device.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <utility>

#include "base/status.h"
#include "compiler/ir/cost.h"
#include "compiler/passes/fuse.h"
#include "compiler/passes/pipeline.h"
#include "devices/cpu/cpu_executable.h"
#include "devices/cpu/tile_emitter.h"
#include "devices/cpu/weight_cache.h"

namespace kiln {
namespace {

// What the CPU devices of one engine have in common.
struct Caches {
  KernelCache kernels;
  std::map<int, WeightCache> weights;  // By NUMA node.
};

class CpuDevice final : public Device {
 public:
  CpuDevice(PassOptions passes, std::shared_ptr<Caches> caches, std::shared_ptr<WorkerPool> workers,
            int memory_node)
      : passes_(std::move(passes)),
        caches_(std::move(caches)),
        weights_(caches_->weights[memory_node]),
        target_(caches_->kernels.target()),
        workers_(std::move(workers)),
        arenas_(/*most_idle=*/size_t{2} * workers_->threads()) {}

  std::string type() const override { return "CPU"; }

  double Estimate(const Graph& cluster) const override {
    constexpr double kVectorsPerMicrosecond = 3000;
    return CountOperations(cluster) /
           (kVectorsPerMicrosecond * target_.Lanes(DType::kF32) * workers_->threads());
  }

  absl::StatusOr<std::unique_ptr<Executable>> Compile(Graph cluster) override {
    const PassContext context{
        .panel_width = [&](DType dtype,
                           int64_t columns) { return PanelWidth(target_, dtype, columns); },
        .fold =
            [&](Graph recipe, absl::Span<const Tensor> sources) {
              return weights_.GetOrCompute(recipe, sources,
                                           [&] { return Fold(std::move(recipe), sources); });
            },
        .copies_constants = caches_->weights.size() > 1,
    };
    KILN_ASSIGN_OR_RETURN(KernelSchedule schedule,
                          RunPipeline(std::move(cluster), context, passes_));
    return Load(std::move(schedule));
  }

  KernelCacheStats kernel_cache_stats() const override { return {hits_, misses_}; }

 private:
  absl::StatusOr<std::unique_ptr<Executable>> Load(KernelSchedule schedule) {
    std::vector<CodeRequest> requests;
    KILN_ASSIGN_OR_RETURN(auto executable, NewCpuExecutable(std::move(schedule), target_, *workers_,
                                                            arenas_, requests));
    KILN_ASSIGN_OR_RETURN(const KernelCacheStats stats,
                          caches_->kernels.Resolve(requests, *workers_));
    hits_ += stats.hits;
    misses_ += stats.misses;
    return executable;
  }

  // A recipe has been through the passes, as part of its cluster.
  absl::StatusOr<Tensor> Fold(Graph recipe, absl::Span<const Tensor> sources) {
    KILN_ASSIGN_OR_RETURN(const auto executable, Load(Fuse(std::move(recipe), Fusion::kOn)));
    Tensor value;
    KILN_RETURN_IF_ERROR(executable->Run(
        sources, {.on_result = [&](int /*index*/, Tensor result) { value = std::move(result); }}));
    if (sources.size() != 1 || value.data() != sources[0].data()) return value;
    KILN_ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(value.type()));
    std::copy_n(value.data(), value.bytes(), copy.mutable_data());
    return copy;
  }

  const PassOptions passes_;
  const std::shared_ptr<Caches> caches_;
  WeightCache& weights_;
  const Target target_;
  const std::shared_ptr<WorkerPool> workers_;
  ArenaPool arenas_;
  std::atomic<int64_t> hits_ = 0;
  std::atomic<int64_t> misses_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Device>>> NewCpuDevices(
    const CpuOptions& options, absl::Span<const std::shared_ptr<WorkerPool>> pools,
    absl::Span<const int> memory_nodes) {
  KILN_RETURN_IF_ERROR(Validate(options.passes));
  KILN_ASSIGN_OR_RETURN(const Target target, HostTarget(options.isa));
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Jit> jit, Jit::Create(target));
  const std::shared_ptr<Caches> caches(new Caches{KernelCache(target, std::move(jit))});
  std::vector<std::unique_ptr<Device>> devices;
  for (size_t i = 0; i < pools.size(); ++i) {
    devices.push_back(std::make_unique<CpuDevice>(options.passes, caches, pools[i],
                                                  memory_nodes.empty() ? 0 : memory_nodes[i]));
  }
  return devices;
}

}  // namespace kiln

#include "tests/server/engine/spied_engine.h"

#include <utility>
#include <vector>

#include "base/status.h"
#include "devices/interpreter_device.h"

namespace kiln {
namespace {

class SpiedExecutable final : public Executable {
 public:
  SpiedExecutable(std::unique_ptr<Executable> real, const Spies& spies, int device)
      : real_(std::move(real)), spies_(spies), device_(device) {}

  absl::Status Run(absl::Span<const Tensor> args, const RunHooks& hooks) const override {
    if (spies_.before_run) KILN_RETURN_IF_ERROR(spies_.before_run(device_, hooks));
    KILN_RETURN_IF_ERROR(real_->Run(args, hooks));
    return spies_.after_run ? spies_.after_run(device_) : absl::OkStatus();
  }

 private:
  const std::unique_ptr<Executable> real_;
  const Spies& spies_;
  const int device_;
};

class SpiedDevice final : public Device {
 public:
  SpiedDevice(const Spies& spies, int number) : spies_(spies), number_(number) {}

  std::string type() const override { return real_->type(); }
  double Estimate(const Graph& cluster) const override { return real_->Estimate(cluster); }

  absl::StatusOr<std::unique_ptr<Executable>> Compile(Graph cluster) override {
    if (spies_.before_compile) KILN_RETURN_IF_ERROR(spies_.before_compile(number_));
    KILN_ASSIGN_OR_RETURN(auto real, real_->Compile(std::move(cluster)));
    return std::make_unique<SpiedExecutable>(std::move(real), spies_, number_);
  }

 private:
  const std::unique_ptr<Device> real_ = NewInterpreterDevice();
  const Spies& spies_;
  const int number_;
};

}  // namespace

std::unique_ptr<Engine> NewSpiedEngine(const Spies& spies, SpiedEngineOptions options) {
  const auto first = std::make_shared<WorkerPool>(options.threads);
  const auto second =
      options.separate_pools ? std::make_shared<WorkerPool>(options.threads) : first;
  std::vector<Lane> lanes;
  lanes.push_back({std::make_unique<SpiedDevice>(spies, 0), first});
  lanes.push_back({std::make_unique<SpiedDevice>(spies, 1), second});
  return std::make_unique<Engine>(std::move(lanes), options.limits);
}

}  // namespace kiln

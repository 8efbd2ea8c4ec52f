#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/status.h"
#include "cli/notice.h"
#include "cli/runner.h"
#include "server/engine/engine.h"
#include "server/engine/program.h"
#include "server/models/load_model.h"

namespace kiln {
namespace {

std::function<absl::Status()> Deadline(absl::Duration timeout) {
  if (timeout == absl::InfiniteDuration()) return nullptr;
  return [deadline = absl::Now() + timeout] {
    return absl::Now() < deadline ? absl::OkStatus()
                                  : absl::DeadlineExceededError("the run took too long");
  };
}

class LocalRunner final : public Runner {
 public:
  LocalRunner(const Job& job, std::unique_ptr<Engine> engine,
              std::shared_ptr<const Program> program)
      : job_(job), engine_(std::move(engine)), program_(std::move(program)) {
    for (const DeviceName& device : engine_->devices()) devices_.push_back(Print(device));
  }

  absl::Status Run(absl::FunctionRef<void(Result)> on_result, absl::Duration timeout) override {
    RunObserver observer;
    observer.on_fetch = [&](Fetched fetched) {
      on_result(
          {fetched.index, std::move(fetched.value), devices_[fetched.device], fetched.cluster});
    };
    observer.interrupted = Deadline(timeout);
    return program_->Run(job_.feeds, observer);
  }

 private:
  const Job& job_;
  const std::unique_ptr<Engine> engine_;
  const std::shared_ptr<const Program> program_;
  std::vector<std::string> devices_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Runner>> NewLocalRunner(const Job& job, const EngineOptions& options,
                                                       absl::Duration timeout) {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Engine> engine, Engine::Create(options));
  const auto warn = [](const absl::Status& status) { Notice("%s", status.message()); };
  KILN_ASSIGN_OR_RETURN(auto state, LoadModel(*engine, job.file, {warn, Deadline(timeout)}));
  KILN_ASSIGN_OR_RETURN(auto program,
                        Program::Create(*engine, job.graph, job.spec, std::move(state)));
  return std::make_unique<LocalRunner>(job, std::move(engine), std::move(program));
}

}  // namespace kiln

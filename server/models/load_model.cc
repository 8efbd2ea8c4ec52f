#include "server/models/load_model.h"

#include <utility>
#include <vector>

#include "base/status.h"
#include "server/engine/session.h"
#include "server/models/missed_variables.h"

namespace kiln {
namespace {

absl::Status Perform(Session& session, const SetupRun& run, const LoadObserver& observer) {
  ProgramSpec spec{.targets = {run.target}, .soft_placement = true};
  std::vector<Tensor> feeds;
  for (const auto& [tensor, path] : run.paths) {
    spec.feeds.push_back(tensor);
    feeds.push_back(Tensor::FromStrings({}, {path}));
  }
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<const Program> program, session.Prepare(spec));
  return program->Fetch(feeds, {.interrupted = observer.interrupted}).status();
}

}  // namespace

absl::StatusOr<std::shared_ptr<SessionState>> LoadModel(Engine& engine, const ModelFile& model,
                                                        const LoadObserver& observer) {
  FileAccess files = engine.files();
  if (!model.folder.empty()) KILN_RETURN_IF_ERROR(files.Grant(model.folder, FileAccess::kRead));
  auto state = std::make_shared<SessionState>(std::make_shared<ResourceStore>(), std::move(files));
  std::shared_ptr<const OpGraph> graph = model.graph;
  std::vector<SetupRun> setup = model.setup;
  if (!model.missed_variables.empty()) {
    const auto extended = std::make_shared<OpGraph>(*graph);
    KILN_ASSIGN_OR_RETURN(std::string target, AddMissedRestore(model, state->files(), *extended));
    setup.insert(setup.begin(), {"restoring the variables", std::move(target)});
    graph = extended;
  }
  Session session(engine, std::move(graph), state);
  for (const SetupRun& run : setup) {
    const absl::Status status = Perform(session, run, observer);
    if (status.ok()) continue;
    if (run.required) return Annotate(status, run.purpose);
    if (observer.interrupted) KILN_RETURN_IF_ERROR(observer.interrupted());
    if (observer.on_warning) observer.on_warning(Annotate(status, run.purpose));
  }
  return state;
}

}  // namespace kiln

#include <string>
#include <utility>

#include "base/status.h"
#include "proto/kiln.pb.h"
#include "server/rpc/describe.h"
#include "server/rpc/graph_store.h"
#include "server/rpc/router.h"
#include "server/rpc/run_pipeline.h"
#include "server/rpc/services.h"
#include "server/rpc/streamed_run.h"

namespace kiln {
namespace {

constexpr Method ForGraphs(const char* name, MethodTraits traits = kPlain) {
  return {name, Role::kSubmit, kTakesGraphs | traits};
}

absl::Status RegisterGraph(GraphStore& store, Call& call) {
  const auto next_piece = [&](std::string& piece) {
    v1::RegisterGraphRequest request;
    absl::StatusOr<bool> more = call.Read(request, /*is_owed=*/true);
    piece = std::move(*request.mutable_graph_def());
    return more;
  };
  KILN_ASSIGN_OR_RETURN(const auto stored, store.Register(next_piece));
  return call.WriteLast(stored->info());
}

absl::Status Run(GraphStore& store, Call& call, v1::RunRequest& request) {
  StreamedRun run(store, 0, [&](const absl::Cord& response) { return call.Write(response); });
  absl::Status status = run.Accept(std::move(request));
  if (status.ok()) status = run.Execute(call.request().interrupted);
  run.Report(call.request());
  status.Update(call.WriteLast(run.End(status)));
  return status;
}

absl::Status Pipeline(GraphStore& store, Gate& gate, Call& call) {
  RunPipeline pipeline(
      store, gate, [&](const absl::Cord& response) { return call.Write(response); },
      call.request().interrupted);
  while (true) {
    v1::PipelineRequest request;
    const absl::StatusOr<bool> more = call.Read(request, pipeline.awaits_content());
    if (!more.ok()) pipeline.CancelAll();
    if (!more.value_or(false)) return more.status();
    KILN_RETURN_IF_ERROR(pipeline.Handle(std::move(request)));
  }
}

absl::Status DescribeTensors(const OpGraph& graph, const v1::DescribeTensorsRequest& in,
                             v1::DescribeTensorsResponse& out, Request& request) {
  // A short name may stand for a long shape, and be asked for many times.
  constexpr int64_t kMaxBytes = 64 << 20;
  int64_t total = 0;
  for (const std::string& name : in.names()) {
    KILN_RETURN_IF_ERROR(request.interrupted());
    const v1::TensorSpec& spec = *out.add_tensors() = DescribeTensor(graph, name);
    const auto bytes = static_cast<int64_t>(spec.SpaceUsedLong());
    KILN_RETURN_IF_ERROR(request.memory.Add(bytes));
    total += bytes;
    if (total > kMaxBytes) {
      return absl::ResourceExhaustedError(
          "the descriptions are over the limit of 64 MiB: ask for fewer tensors at a time");
    }
  }
  return absl::OkStatus();
}

}  // namespace

void AddKilnService(Router& router, Gate& gate, GraphStore& store, const FileAccess& models) {
  router.AddStream("kiln.v1.Kiln/RegisterGraph", ForGraphs("RegisterGraph"),
                   [&](Call& call) { return RegisterGraph(store, call); });
  router.AddDownload<v1::RunRequest>(
      "kiln.v1.Kiln/Run", ForGraphs("Run", kComputes),
      [&](Call& call, auto& request) { return Run(store, call, request); });
  router.AddStream("kiln.v1.Kiln/Pipeline", ForGraphs("Pipeline"),
                   [&](Call& call) { return Pipeline(store, gate, call); });

  router.AddUnary<v1::GetGraphRequest, v1::GraphInfo>(
      "kiln.v1.Kiln/GetGraph", ForGraphs("GetGraph"),
      [&](Request&, auto& in, auto& out) -> absl::Status {
        KILN_ASSIGN_OR_RETURN(const auto stored, store.Find(in.graph_id()));
        out = stored->info();
        return absl::OkStatus();
      });
  router.AddUnary<v1::DescribeTensorsRequest, v1::DescribeTensorsResponse>(
      "kiln.v1.Kiln/DescribeTensors", ForGraphs("DescribeTensors"),
      [&](Request& request, auto& in, auto& out) -> absl::Status {
        KILN_ASSIGN_OR_RETURN(const auto stored, store.Find(in.graph_id()));
        return DescribeTensors(*stored->graph(), in, out, request);
      });
  router.AddUnary<v1::LoadModelRequest, v1::ModelInfo>(
      "kiln.v1.Kiln/LoadModel", ForGraphs("LoadModel", kComputes),
      [&](Request& request, auto& in, auto& out) -> absl::Status {
        KILN_ASSIGN_OR_RETURN(out, store.Load(in, models, request.interrupted));
        return absl::OkStatus();
      });
  router.AddUnary<v1::GetGraphRequest, v1::UnloadModelResponse>(
      "kiln.v1.Kiln/UnloadModel", ForGraphs("UnloadModel"),
      [&](Request&, auto& in, auto&) { return store.Unload(in.graph_id()); });
}

}  // namespace kiln

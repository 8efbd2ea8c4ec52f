#include <string>
#include <utility>

#include "base/status.h"
#include "proto/kiln.pb.h"
#include "server/rpc/call.h"
#include "server/rpc/cord_service.h"
#include "server/rpc/describe.h"
#include "server/rpc/graph_store.h"
#include "server/rpc/run_pipeline.h"
#include "server/rpc/services.h"
#include "server/rpc/streamed_run.h"

namespace kiln {
namespace {

using grpc::ServerContext;

class KilnService final : public CordService<KilnService> {
 public:
  KilnService(Engine& engine, Metrics& metrics, RegistryLimits limits, FileAccess models)
      : metrics_(metrics), models_(std::move(models)), store_(engine, limits) {
    RouteUpload("/kiln.v1.Kiln/RegisterGraph", &KilnService::RegisterGraph);
    Route("/kiln.v1.Kiln/GetGraph", &KilnService::GetGraph);
    Route("/kiln.v1.Kiln/DescribeTensors", &KilnService::DescribeTensors);
    Route("/kiln.v1.Kiln/LoadModel", &KilnService::LoadModel);
    Route("/kiln.v1.Kiln/UnloadModel", &KilnService::UnloadModel);
    RouteDownload("/kiln.v1.Kiln/Run", &KilnService::Run);
    RouteDuplex("/kiln.v1.Kiln/Pipeline", &KilnService::Pipeline);
  }

 private:
  grpc::Status RegisterGraph(ServerContext* context,
                             grpc::ServerReader<v1::RegisterGraphRequest>* reader,
                             v1::GraphInfo* response) {
    const auto next_piece = [&](std::string& piece) -> absl::StatusOr<bool> {
      if (v1::RegisterGraphRequest request; reader->Read(&request)) {
        piece = std::move(*request.mutable_graph_def());
        return true;
      }
      KILN_RETURN_IF_ERROR(CallWatch(*context).Check());  // Half a graph may well parse.
      return false;
    };
    return Serve(metrics_, "RegisterGraph",
                 [&] { return Describe(store_.Register(next_piece), *response); });
  }

  grpc::Status GetGraph(ServerContext*, const v1::GetGraphRequest* request,
                        v1::GraphInfo* response) {
    return Serve(metrics_, "GetGraph",
                 [&] { return Describe(store_.Find(request->graph_id()), *response); });
  }

  grpc::Status DescribeTensors(ServerContext*, const v1::DescribeTensorsRequest* request,
                               v1::DescribeTensorsResponse* response) {
    return Serve(metrics_, "DescribeTensors", [&]() -> absl::Status {
      KILN_ASSIGN_OR_RETURN(const auto stored, store_.Find(request->graph_id()));
      for (const std::string& name : request->names()) {
        *response->add_tensors() = DescribeTensor(*stored->graph(), name);
      }
      return absl::OkStatus();
    });
  }

  grpc::Status LoadModel(ServerContext* context, const v1::LoadModelRequest* request,
                         v1::ModelInfo* response) {
    return Serve(metrics_, "LoadModel", [&]() -> absl::Status {
      CallWatch watch(*context);
      KILN_ASSIGN_OR_RETURN(*response,
                            store_.Load(*request, models_, [&] { return watch.Poll(); }));
      return absl::OkStatus();
    });
  }

  grpc::Status UnloadModel(ServerContext*, const v1::GetGraphRequest* request,
                           v1::UnloadModelResponse*) {
    return Serve(metrics_, "UnloadModel", [&] { return store_.Unload(request->graph_id()); });
  }

  grpc::Status Run(ServerContext* context, const v1::RunRequest* request,
                   grpc::ServerWriter<grpc::ByteBuffer>* writer) {
    return Serve(metrics_, "Run", [&] {
      CallWatch watch(*context);
      StreamedRun run(store_, 0, [&](const absl::Cord& response) {
        return writer->Write(ToByteBuffer(response));
      });
      absl::Status status = run.Accept(Take(request));
      if (status.ok()) status = run.Execute([&] { return watch.Poll(); });
      // Leaves with the status, in one packet.
      writer->WriteLast(ToByteBuffer(run.End(status)), {});
      return status;
    });
  }

  grpc::Status Pipeline(ServerContext* context,
                        grpc::ServerReaderWriter<grpc::ByteBuffer, v1::PipelineRequest>* stream) {
    return Serve(metrics_, "Pipeline", [&] {
      CallWatch watch(*context);
      RunPipeline pipeline(
          store_, metrics_,
          [&](const absl::Cord& response) { return stream->Write(ToByteBuffer(response)); },
          [&] { return watch.Poll(); });
      for (v1::PipelineRequest request; stream->Read(&request); request.Clear()) {
        KILN_RETURN_IF_ERROR(pipeline.Handle(std::move(request)));
      }
      return watch.Check();
    });
  }

  static absl::Status Describe(const GraphStore::Result& graph, v1::GraphInfo& info) {
    if (graph.ok()) info = (*graph)->info();
    return graph.status();
  }

  Metrics& metrics_;
  const FileAccess models_;
  GraphStore store_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewKilnService(Engine& engine, Metrics& metrics,
                                              RegistryLimits graphs, FileAccess models) {
  return std::make_unique<KilnService>(engine, metrics, graphs, std::move(models));
}

}  // namespace kiln

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "proto/graph.pb.h"
#include "proto/kiln.pb.h"
#include "server/rpc/registry.h"
#include "server/rpc/stored_graph.h"

namespace kiln {

// The graphs of our API: those registered, by the hash of their bytes, and loaded models.
// Thread-safe.
class GraphStore {
 public:
  using Result = absl::StatusOr<std::shared_ptr<StoredGraph>>;
  // Replaces `piece` with the next of a GraphDef's bytes, or returns false at their end.
  using NextPiece = absl::FunctionRef<absl::StatusOr<bool>(std::string& piece)>;

  GraphStore(Engine& engine, RegistryLimits limits) : engine_(engine), graphs_(limits) {}

  const Engine& engine() const { return engine_; }

  Result Find(const std::string& id);  // Or NOT_FOUND.
  std::vector<std::shared_ptr<StoredGraph>> List() const { return graphs_.List(); }
  Result Register(absl::string_view graph_def);
  // Parses the pieces as they come, so that the bytes are never held beside the graph.
  Result Register(NextPiece next);

  // `files` bounds the model's path. An error from `interrupted` ends the loading with it.
  absl::StatusOr<v1::ModelInfo> Load(const v1::LoadModelRequest& request, const FileAccess& files,
                                     const std::function<absl::Status()>& interrupted);
  absl::Status Unload(const std::string& id);

 private:
  Result Add(const std::string& id, proto::GraphDef&& graph_def);

  Engine& engine_;
  Registry<StoredGraph> graphs_;
};

}  // namespace kiln

#include "server/rpc/graph_store.h"

#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/memory.h"
#include "base/status.h"
#include "compiler/import/graph_def.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "proto/graph_codec.h"
#include "proto/streaming/graph_id.h"
#include "server/gate/errors.h"
#include "server/models/load_model.h"
#include "server/rpc/describe.h"
#include "server/rpc/handle.h"

namespace kiln {
namespace {

// An upload as a stream, hashed on its way through.
class Upload final : public google::protobuf::io::CopyingInputStream {
 public:
  explicit Upload(GraphStore::NextPiece next) : next_(next) {}

  // Fills the buffer across pieces, so that where they are cut cannot affect the parser.
  int Read(void* buffer, int size) override {
    size_t filled = 0;
    while (filled < size && (!unread_.empty() || Refill())) {
      const size_t count = unread_.copy(static_cast<char*>(buffer) + filled, size - filled);
      unread_.remove_prefix(count);
      filled += count;
    }
    return static_cast<int>(filled);
  }

  // Why the stream ended early, if it did.
  const absl::Status& status() const { return status_; }
  std::string Id() && { return std::move(hasher_).Finish(); }

 private:
  bool Refill() {
    if (ended_) return false;
    const absl::StatusOr<bool> more = next_(piece_);
    status_ = more.status();
    if (more.value_or(false)) total_ += std::ssize(piece_);
    if (total_ > MaxAllocationBytes()) {
      status_ = OverLimit(Limit::kTensorBytes, "the graph's size");
    }
    ended_ = !status_.ok() || !*more;
    if (ended_) return false;
    hasher_.Add(piece_);
    unread_ = piece_;
    return true;
  }

  GraphStore::NextPiece next_;
  GraphHasher hasher_;
  std::string piece_;
  absl::string_view unread_;
  int64_t total_ = 0;
  bool ended_ = false;
  absl::Status status_;
};

constexpr absl::string_view kModelPrefix = "model-";

// Any file that the importer opens may be a link, and the model is then granted its folder.
absl::StatusOr<ModelFile> ImportGranted(const v1::LoadModelRequest& request,
                                        const FileAccess& files) {
  const std::string& path = request.path();
  if (!path.starts_with('/')) return Invalid("expected an absolute path, got \"%s\"", path);
  const auto check = [&](const std::string& file) {
    if (files.Resolve(file, FileAccess::kRead).ok()) return absl::OkStatus();
    return absl::PermissionDeniedError(absl::StrFormat(
        "may not read \"%s\": it is under no folder given to --allow-models or --allow-files",
        file));
  };
  KILN_RETURN_IF_ERROR(check(path));
  std::vector<std::string> candidates = {path + ".meta"};
  for (const char* name : kModelFileNames) candidates.push_back(path + "/" + name);
  for (const std::string& file : candidates) {
    if (std::error_code ignored; std::filesystem::exists(file, ignored))
      KILN_RETURN_IF_ERROR(check(file));
  }
  KILN_ASSIGN_OR_RETURN(ModelFile model,
                        ImportModel(path, {request.tags().begin(), request.tags().end()}));
  if (!model.folder.empty()) KILN_RETURN_IF_ERROR(check(model.folder));
  return model;
}

// Roughly, the memory that a model's variables take.
int64_t CheckpointBytes(const ModelFile& model) {
  namespace fs = std::filesystem;
  const fs::path prefix = model.checkpoint + ".data-";
  int64_t bytes = 0;
  std::error_code error;
  for (fs::directory_iterator file(prefix.parent_path(), error), end; file != end;
       file.increment(error)) {
    if (!file->path().filename().string().starts_with(prefix.filename().string())) continue;
    const uintmax_t size = file->file_size(error);
    if (!error) bytes += static_cast<int64_t>(size);
  }
  return bytes;
}

}  // namespace

GraphStore::Result GraphStore::Find(const std::string& id) {
  if (std::shared_ptr<StoredGraph> graph = graphs_.Find(id)) return graph;
  return absl::NotFoundError(absl::StrCat("graph \"", id, "\" is not registered"));
}

GraphStore::Result GraphStore::Register(absl::string_view graph_def) {
  const std::string id = GraphId(graph_def);
  if (std::shared_ptr<StoredGraph> graph = graphs_.Find(id)) return graph;
  KILN_ASSIGN_OR_RETURN(proto::GraphDef parsed, ParseGraphDef(graph_def));
  return Add(id, std::move(parsed));
}

GraphStore::Result GraphStore::Register(NextPiece next) {
  constexpr int kBlockBytes = 256 << 10;
  Upload upload(next);
  google::protobuf::io::CopyingInputStreamAdaptor input(&upload, kBlockBytes);
  absl::StatusOr<proto::GraphDef> parsed = ParseGraphDef(input);
  KILN_RETURN_IF_ERROR(upload.status());
  KILN_RETURN_IF_ERROR(parsed.status());
  return Add(std::move(upload).Id(), *std::move(parsed));
}

GraphStore::Result GraphStore::Add(const std::string& id, proto::GraphDef&& graph_def) {
  KILN_ASSIGN_OR_RETURN(OpGraph graph, ImportGraphDef(std::move(graph_def)));
  const int64_t bytes = GraphBytes(graph);
  return graphs_.Add(
      id,
      std::make_shared<StoredGraph>(engine_, id, std::make_shared<const OpGraph>(std::move(graph)),
                                    engine_.NewSessionState()),
      bytes);
}

absl::StatusOr<v1::ModelInfo> GraphStore::Load(const v1::LoadModelRequest& request,
                                               const FileAccess& files,
                                               const std::function<absl::Status()>& interrupted) {
  KILN_ASSIGN_OR_RETURN(const ModelFile model, ImportGranted(request, files));
  v1::ModelInfo info;
  const auto warn = [&](const absl::Status& warning) { info.add_warnings(ErrorText(warning)); };
  KILN_ASSIGN_OR_RETURN(
      std::shared_ptr<SessionState> state,
      LoadModel(engine_, model, {.on_warning = warn, .interrupted = interrupted}));
  KILN_RETURN_IF_ERROR(DescribeSignatures(model, interrupted, info));
  KILN_RETURN_IF_ERROR(interrupted());  // Nobody would ever unload it.
  const std::string id = absl::StrCat(kModelPrefix, NewHandle());
  const auto stored = std::make_shared<StoredGraph>(engine_, id, model.graph, std::move(state));
  graphs_.Add(id, stored, GraphBytes(*model.graph) + CheckpointBytes(model));
  *info.mutable_graph() = stored->info();
  return info;
}

absl::Status GraphStore::Unload(const std::string& id) {
  if (!absl::StartsWith(id, kModelPrefix)) return Invalid("\"%s\" is not a loaded model's id", id);
  graphs_.Remove(id);
  return absl::OkStatus();
}

}  // namespace kiln

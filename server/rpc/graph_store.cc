#include "server/rpc/graph_store.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/memory.h"
#include "base/status.h"
#include "compiler/graph/function.h"
#include "compiler/import/graph_def.h"
#include "compiler/ops/registry.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "proto/graph_codec.h"
#include "proto/streaming/graph_id.h"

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
      status_ = absl::ResourceExhaustedError(
          absl::StrCat("the graph is over the limit of ", MaxAllocationBytes(), " bytes"));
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

// An op that is not supported has no effects: a run that needs it fails there.
bool IsStateless(const OpGraph& graph) {
  const auto is_stateful = [](const OpNode& node) {
    const OpInfo* op = FindOp(node.op);
    return op != nullptr && (op->def->traits & kStateful) != 0;
  };
  for (OpId id = 0; id < graph.size(); ++id) {
    if (is_stateful(graph.node(id))) return false;
  }
  return graph.library() == nullptr ||
         std::ranges::none_of(graph.library()->functions, [&](const auto& named) {
           return std::ranges::any_of(named.second->nodes, is_stateful,
                                      &FunctionTemplate::Node::node);
         });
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
  v1::GraphInfo info;
  info.set_graph_id(id);
  info.set_node_count(graph.size());
  info.set_stateless(IsStateless(graph));
  const int64_t bytes = GraphBytes(graph);
  std::shared_ptr<StoredGraph> stored(new StoredGraph{
      std::move(info), Session(engine_, std::make_shared<const OpGraph>(std::move(graph)))});
  return graphs_.Add(id, std::move(stored), bytes);
}

}  // namespace kiln

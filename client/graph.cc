#include "client/graph.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include "proto/streaming/graph_id.h"

namespace kiln::client {

absl::StatusOr<Graph> Graph::Load(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return absl::UnimplementedError(
        path + ": is a directory, and only a GraphDef file can be sent to a server");
  }
  std::ifstream in(path, std::ios::binary);
  if (!in) return absl::ErrnoToStatus(errno, path + ": cannot open");
  std::ostringstream bytes;
  if (!(bytes << in.rdbuf())) return absl::InvalidArgumentError(path + ": is empty or unreadable");
  return Graph(std::move(bytes).str());
}

Graph::Graph(std::string graph_def)
    : bytes_(std::make_shared<const std::string>(std::move(graph_def))), id_(GraphId(*bytes_)) {}

}  // namespace kiln::client

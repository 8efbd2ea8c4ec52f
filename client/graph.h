#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln::client {

// The bytes of a binary or text GraphDef, which the daemon checks when it first gets them.
// Immutable, and cheap to copy.
class Graph {
 public:
  static absl::StatusOr<Graph> Load(const std::string& path);
  explicit Graph(std::string graph_def);

  // The name under which a daemon holds the graph: the SHA-256 of its bytes.
  const std::string& id() const { return id_; }
  absl::string_view bytes() const { return *bytes_; }

 private:
  std::shared_ptr<const std::string> bytes_;
  std::string id_;
};

}  // namespace kiln::client

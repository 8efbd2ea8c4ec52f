// Reads GraphDefs, binary or text, of any size. The content decides the format.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/io/zero_copy_stream.h"
#include "proto/graph.pb.h"

namespace kiln {

// Reads `input` to its end. A binary graph may pass protobuf's limit of 2 GiB, if each node is
// within it. The first piece that `input` yields decides the format, so it should hold a whole node
// name. A graph with no nodes is refused, as that is how other kinds of file tend to parse.
absl::StatusOr<proto::GraphDef> ParseGraphDef(google::protobuf::io::ZeroCopyInputStream& input);
absl::StatusOr<proto::GraphDef> ParseGraphDef(absl::string_view bytes);

// Errors start with the path.
absl::StatusOr<proto::GraphDef> ReadGraphDef(const std::string& path);

// Reads another of TensorFlow's messages, of up to 2 GiB. Errors call it a `kind`.
absl::Status ReadMessageFile(const std::string& path, absl::string_view kind,
                             google::protobuf::Message& message);

// The binary form, of any size. Equal graphs give equal bytes.
std::string SerializeGraphDef(const proto::GraphDef& graph);

}  // namespace kiln

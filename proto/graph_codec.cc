#include "proto/graph_codec.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/wire_format_lite.h"

namespace kiln {
namespace {

namespace io = google::protobuf::io;
using google::protobuf::internal::WireFormatLite;

constexpr int kBlockBytes = 256 << 10;
constexpr int kMaxTextNesting = 100;  // As protobuf allows in binary.

constexpr uint32_t MessageTag(int field) {
  return WireFormatLite::MakeTag(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
}
constexpr uint32_t kNodeTag = MessageTag(proto::GraphDef::kNodeFieldNumber);
constexpr uint32_t kVersionsTag = MessageTag(proto::GraphDef::kVersionsFieldNumber);

// Like ArrayInputStream, whose sizes are ints.
class ViewStream final : public io::ZeroCopyInputStream {
 public:
  explicit ViewStream(absl::string_view bytes) : bytes_(bytes) {}

  bool Next(const void** data, int* size) override {
    const absl::string_view piece = bytes_.substr(position_, size_t{1} << 30);
    *data = piece.data();
    *size = static_cast<int>(piece.size());
    position_ += piece.size();
    return !piece.empty();
  }
  void BackUp(int count) override { position_ -= count; }
  bool Skip(int count) override {
    const size_t target = position_ + count;
    position_ = std::min(target, bytes_.size());
    return position_ == target;
  }
  int64_t ByteCount() const override { return static_cast<int64_t>(position_); }

 private:
  absl::string_view bytes_;
  size_t position_ = 0;
};

// The next bytes of `input`, left unread. Empty at its end.
absl::string_view Peek(io::ZeroCopyInputStream& input) {
  const void* data = nullptr;
  int size = 0;
  while (size == 0) {
    if (!input.Next(&data, &size)) return {};
  }
  input.BackUp(size);
  return {static_cast<const char*>(data), static_cast<size_t>(size)};
}

// In binary, the tag of the first node's op is a control character.
bool LooksLikeText(absl::string_view start) {
  return std::ranges::none_of(start.substr(0, kBlockBytes), [](char c) {
    return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c);
  });
}

bool MergeMessage(io::CodedInputStream& coded, google::protobuf::MessageLite& message) {
  int length = 0;
  if (!coded.ReadVarintSizeAsInt(&length)) return false;
  const int64_t end = int64_t{coded.CurrentPosition()} + length;
  coded.PushLimit(length);
  return message.MergeFromCodedStream(&coded) && coded.ConsumedEntireMessage() &&
         coded.CurrentPosition() == end;
}

// Each top-level field gets a decoder of its own, and so its own 2 GiB.
bool MergeField(io::ZeroCopyInputStream& input, proto::GraphDef& graph) {
  io::CodedInputStream coded(&input);
  const uint32_t tag = coded.ReadTag();
  if (tag == kNodeTag) return MergeMessage(coded, *graph.add_node());
  if (tag == kVersionsTag) return MergeMessage(coded, *graph.mutable_versions());
  // Skipping would seek, which succeeds past the end of a truncated file.
  std::string skipped;
  io::StringOutputStream sink(&skipped);
  io::CodedOutputStream copy(&sink);
  return WireFormatLite::SkipField(&coded, tag, &copy);
}

absl::Status ParseBinary(io::ZeroCopyInputStream& input, proto::GraphDef& graph) {
  while (!Peek(input).empty()) {
    const int64_t offset = input.ByteCount();
    if (MergeField(input, graph)) continue;
    const std::string name = graph.node().empty() ? "" : graph.node().rbegin()->name();
    if (name.empty()) {
      return Invalid("not a GraphDef, or a truncated or damaged one: cannot read byte %d onward",
                     offset);
    }
    return Invalid("the GraphDef is truncated or damaged from byte %d, at or after node \"%s\"",
                   offset, absl::CEscape(name.substr(0, 200)));
  }
  return absl::OkStatus();
}

// Keeps the first error. Unknown fields are only warnings, as every TensorFlow release adds some.
// But a value's messages are declared in full, and there a misspelt field would read as zeros.
class TextErrors final : public io::ErrorCollector {
 public:
  void AddError(int line, io::ColumnNumber column, const std::string& message) override {
    status_.Update(Invalid("line %d, column %d of the text GraphDef: %s", line + 1, column + 1,
                           absl::Utf8SafeCEscape(message.substr(0, 300))));
  }
  void AddWarning(int line, io::ColumnNumber column, const std::string& message) override {
    if (absl::StrContains(message, "\"kiln.proto.Tensor") ||
        absl::StrContains(message, "\"kiln.proto.AttrValue")) {
      AddError(line, column, message);
    }
  }
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

absl::Status ParseText(io::ZeroCopyInputStream& input, proto::GraphDef& graph) {
  TextErrors errors;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxTextNesting);
  const bool parsed = parser.Parse(&input, &graph);
  KILN_RETURN_IF_ERROR(errors.status());
  return parsed ? absl::OkStatus() : Invalid("not a text GraphDef");
}

absl::StatusOr<proto::GraphDef> ReadFile(const std::string& path) {
  const std::filesystem::path file(path);
  std::error_code ignored;
  if (std::filesystem::is_directory(file, ignored)) {
    return absl::UnimplementedError(
        "is a directory, and SavedModels are not supported: give a frozen GraphDef file");
  }
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "cannot open");
  io::FileInputStream input(descriptor, kBlockBytes);
  input.SetCloseOnDelete(true);
  absl::StatusOr<proto::GraphDef> graph = ParseGraphDef(input);
  if (input.GetErrno() != 0) return absl::ErrnoToStatus(input.GetErrno(), "cannot read");
  if (!graph.ok() && file.stem() == "saved_model") {
    return absl::UnimplementedError("SavedModels are not supported: give a frozen GraphDef file");
  }
  return graph;
}

void AppendField(uint32_t tag, const google::protobuf::MessageLite& message, std::string& bytes) {
  const size_t size = message.ByteSizeLong();
  const size_t start = bytes.size();
  const size_t total = 1 + io::CodedOutputStream::VarintSize64(size) + size;
  bytes.resize(start + total);
  io::ArrayOutputStream sink(bytes.data() + start, static_cast<int>(total));
  io::CodedOutputStream coded(&sink);
  coded.SetSerializationDeterministic(true);  // Sorts the attributes.
  coded.WriteTag(tag);
  coded.WriteVarint64(size);
  message.SerializeWithCachedSizes(&coded);
}

}  // namespace

absl::StatusOr<proto::GraphDef> ParseGraphDef(io::ZeroCopyInputStream& input) {
  constexpr absl::string_view kUtf8Mark = "\xef\xbb\xbf";
  const absl::string_view start = Peek(input);
  if (absl::StartsWith(start, "\xff\xfe") || absl::StartsWith(start, "\xfe\xff")) {
    return Invalid("the text is in UTF-16: save it as UTF-8");
  }
  const bool is_text = LooksLikeText(start);
  if (absl::StartsWith(start, kUtf8Mark)) input.Skip(kUtf8Mark.size());
  proto::GraphDef graph;
  KILN_RETURN_IF_ERROR(is_text ? ParseText(input, graph) : ParseBinary(input, graph));
  if (graph.node().empty()) return Invalid("not a GraphDef, or an empty one: found no nodes");
  return graph;
}

absl::StatusOr<proto::GraphDef> ParseGraphDef(absl::string_view bytes) {
  ViewStream input(bytes);
  return ParseGraphDef(input);
}

absl::StatusOr<proto::GraphDef> ReadGraphDef(const std::string& path) {
  absl::StatusOr<proto::GraphDef> graph = ReadFile(path);
  if (!graph.ok()) return Annotate(graph.status(), path);
  return graph;
}

std::string SerializeGraphDef(const proto::GraphDef& graph) {
  std::string bytes;
  bytes.reserve(graph.ByteSizeLong());
  for (const proto::NodeDef& node : graph.node()) AppendField(kNodeTag, node, bytes);
  if (graph.has_versions()) AppendField(kVersionsTag, graph.versions(), bytes);
  return bytes;
}

}  // namespace kiln

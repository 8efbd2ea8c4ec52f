#include "proto/graph_codec.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/footprint.h"
#include "base/limits.h"
#include "base/status.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/wire_format_lite.h"
#include "proto/parse_budget.h"

namespace kiln {

namespace pb = google::protobuf;

namespace {

namespace io = pb::io;
using google::protobuf::internal::WireFormatLite;

constexpr int kBlockBytes = 256 << 10;
constexpr int64_t kMostReadAhead = 64 << 20;

constexpr uint32_t MessageTag(int field) {
  return WireFormatLite::MakeTag(field, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
}
constexpr uint32_t kNodeTag = MessageTag(proto::GraphDef::kNodeFieldNumber);
constexpr uint32_t kLibraryTag = MessageTag(proto::GraphDef::kLibraryFieldNumber);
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
  coded.SetRecursionLimit(static_cast<int>(LimitOf(Limit::kNesting)));
  const uint32_t tag = coded.ReadTag();
  if (tag == kNodeTag) return MergeMessage(coded, *graph.add_node());
  if (tag == kLibraryTag) return MergeMessage(coded, *graph.mutable_library());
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
    if (graph.node_size() > LimitOf(Limit::kNodes)) {
      return OverLimit(Limit::kNodes, "the number of nodes");
    }
    KILN_RETURN_IF_ERROR(CheckRoomForNodes(graph.node_size()));
    if (MergeField(input, graph)) continue;
    const std::string name = graph.node().empty() ? "" : graph.node().rbegin()->name();
    if (name.empty()) {
      return Invalid("not a GraphDef, or a truncated or damaged one: cannot read byte %d onward",
                     offset);
    }
    return Invalid(
        "the GraphDef is truncated or damaged from byte %d, at or after node \"%s\", or its "
        "nesting there is over %s",
        offset, absl::CEscape(name.substr(0, 200)), PrintLimit(Limit::kNesting));
  }
  return absl::OkStatus();
}

// Keeps the first error. Unknown fields are only warnings, as every TensorFlow release adds some.
// But the messages of values and of configuration are declared in full, and there a misspelt field
// would read as zeros.
class TextErrors final : public io::ErrorCollector {
 public:
  explicit TextErrors(absl::string_view kind) : kind_(kind) {}

#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view text) override {
    Keep(line, column, text);
  }
  void RecordWarning(int line, int column, absl::string_view text) override {
    Weigh(line, column, text);
  }
#else
  void AddError(int line, int column, const std::string& text) override {
    Keep(line, column, text);
  }
  void AddWarning(int line, int column, const std::string& text) override {
    Weigh(line, column, text);
  }
#endif
  const absl::Status& status() const { return status_; }

 private:
  void Keep(int line, int column, absl::string_view error) {
    status_.Update(Invalid("line %d, column %d of the text %s: %s", line + 1, column + 1, kind_,
                           absl::Utf8SafeCEscape(error.substr(0, 300))));
  }

  void Weigh(int line, int column, absl::string_view warning) {
    if (absl::StrContains(warning, "\"kiln.proto.Tensor") ||
        absl::StrContains(warning, "\"kiln.proto.AttrValue") ||
        absl::StrContains(warning, "\"kiln.serving.")) {
      Keep(line, column, warning);
    }
  }

  const absl::string_view kind_;
  absl::Status status_;
};

// Text may spell out the message inside an Any, under TensorFlow's name for its type.
class AnyTypes final : public pb::TextFormat::Finder {
 public:
  const pb::Descriptor* FindAnyType(const pb::Message& /*any*/, const std::string& /*prefix*/,
                                    const std::string& name) const override {
    const pb::Descriptor* ours = pb::DescriptorPool::generated_pool()->FindMessageTypeByName(
        absl::StrCat("kiln.proto.", absl::StripPrefix(name, "tensorflow.")));
    return ours != nullptr ? ours : pb::Empty::descriptor();
  }
};

absl::Status ParseText(io::ZeroCopyInputStream& input, absl::string_view kind,
                       pb::Message& message) {
  TextErrors errors(kind);
  const AnyTypes any_types;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&errors);
  parser.SetFinder(&any_types);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(static_cast<int>(LimitOf(Limit::kNesting)));
  const bool parsed = parser.Parse(&input, &message);
  KILN_RETURN_IF_ERROR(errors.status());
  return parsed ? absl::OkStatus() : Invalid("not a text %s", kind);
}

// Text is slow to parse, so a good part is read first: that may already be over the budget.
absl::Status ParseTextAhead(BudgetedInput& input, absl::string_view kind, pb::Message& message) {
  std::string head;
  const void* data = nullptr;
  for (int size = 0; std::ssize(head) < std::min(MaxFootprint() / 32, kMostReadAhead) &&
                     input.Next(&data, &size);) {
    const int kept = std::min(size, kBlockBytes);
    head.append(static_cast<const char*>(data), kept);
    input.BackUp(size - kept);
  }
  KILN_RETURN_IF_ERROR(input.status());
  ViewStream first(head);
  io::ZeroCopyInputStream* const parts[] = {&first, &input};
  io::ConcatenatingInputStream whole(parts, std::size(parts));
  return ParseText(whole, kind, message);
}

// Parses text, or else leaves the input to `parse_binary`.
absl::Status Parse(io::ZeroCopyInputStream& input, absl::string_view kind, pb::Message& message,
                   absl::FunctionRef<absl::Status(io::ZeroCopyInputStream&)> parse_binary) {
  constexpr absl::string_view kUtf8Mark = "\xef\xbb\xbf";
  const absl::string_view start = Peek(input);
  if (absl::StartsWith(start, "\xff\xfe") || absl::StartsWith(start, "\xfe\xff")) {
    return Invalid("the text is in UTF-16: save it as UTF-8");
  }
  const bool is_text = LooksLikeText(start);
  if (absl::StartsWith(start, kUtf8Mark)) input.Skip(kUtf8Mark.size());
  BudgetedInput budgeted(input, is_text ? nullptr : message.GetDescriptor());
  const absl::Status status =
      is_text ? ParseTextAhead(budgeted, kind, message) : parse_binary(budgeted);
  return budgeted.status().ok() ? status : budgeted.status();
}

absl::Status ReadFile(const std::string& path,
                      absl::FunctionRef<absl::Status(io::ZeroCopyInputStream&)> parse) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, "cannot open");
  io::FileInputStream input(descriptor, kBlockBytes);
  input.SetCloseOnDelete(true);
  const absl::Status status = parse(input);
  return input.GetErrno() != 0 ? absl::ErrnoToStatus(input.GetErrno(), "cannot read") : status;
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
  proto::GraphDef graph;
  KILN_RETURN_IF_ERROR(
      Parse(input, "GraphDef", graph, [&](auto& binary) { return ParseBinary(binary, graph); }));
  if (graph.node().empty()) return Invalid("not a GraphDef, or an empty one: found no nodes");
  return graph;
}

absl::StatusOr<proto::GraphDef> ParseGraphDef(absl::string_view bytes) {
  ViewStream input(bytes);
  return ParseGraphDef(input);
}

absl::StatusOr<proto::GraphDef> ReadGraphDef(const std::string& path) {
  absl::StatusOr<proto::GraphDef> graph;
  const absl::Status status = ReadFile(path, [&](io::ZeroCopyInputStream& input) {
    graph = ParseGraphDef(input);
    return graph.status();
  });
  if (!status.ok()) return Annotate(status, path);
  return graph;
}

absl::Status ReadMessageFile(const std::string& path, absl::string_view kind,
                             pb::Message& message) {
  return ReadFile(path, [&](io::ZeroCopyInputStream& input) {
    return Parse(input, kind, message, [&](auto& binary) {
      return message.ParseFromZeroCopyStream(&binary)
                 ? absl::OkStatus()
                 : Invalid("not a %s, or a truncated or damaged one", kind);
    });
  });
}

std::string SerializeGraphDef(const proto::GraphDef& graph) {
  std::string bytes;
  bytes.reserve(graph.ByteSizeLong());
  for (const proto::NodeDef& node : graph.node()) AppendField(kNodeTag, node, bytes);
  if (graph.has_library()) AppendField(kLibraryTag, graph.library(), bytes);
  if (graph.has_versions()) AppendField(kVersionsTag, graph.versions(), bytes);
  return bytes;
}

}  // namespace kiln

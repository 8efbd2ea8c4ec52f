#include "proto/streaming/splice.h"

#include <cstdint>
#include <string>
#include <utility>

#include "google/protobuf/io/coded_stream.h"
#include "proto/tensor_codec.h"

namespace kiln {

absl::Cord Serialized(const google::protobuf::MessageLite& message) {
  return absl::Cord(message.SerializeAsString());
}

absl::Cord WithField(absl::Cord message, int number, absl::Cord value) {
  using google::protobuf::io::CodedOutputStream;
  constexpr uint32_t kLengthDelimited = 2;
  uint8_t head[16];
  uint8_t* end = CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, head);
  end = CodedOutputStream::WriteVarint64ToArray(value.size(), end);
  message.Append(absl::string_view(reinterpret_cast<const char*>(head), end - head));
  message.Append(std::move(value));
  return message;
}

absl::Cord ContentCord(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString)
    return absl::MakeCordFromExternal(tensor.raw(), [tensor] {});
  std::string content;
  TensorContent(tensor, content);
  return absl::Cord(std::move(content));
}

absl::Cord TensorCord(const Tensor& tensor) {
  proto::TensorProto head;
  EncodeType(tensor.type(), head);
  return WithField(Serialized(head), proto::TensorProto::kTensorContentFieldNumber,
                   ContentCord(tensor));
}

}  // namespace kiln

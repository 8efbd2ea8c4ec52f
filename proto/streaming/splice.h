// Writes messages as cords that point into their tensors, where protobuf would copy them twice.
// It rests on a rule of the wire format: the fields of a message may simply be joined.
#pragma once

#include "absl/strings/cord.h"
#include "base/tensor.h"
#include "google/protobuf/message_lite.h"

namespace kiln {

// The fields of `message`.
absl::Cord Serialized(const google::protobuf::MessageLite& message);
// `message`, with one more field of bytes, or of a message that is serialized in `value`.
absl::Cord WithField(absl::Cord message, int number, absl::Cord value);

// The bytes of `tensor_content`, and a whole TensorProto. Both keep the elements alive.
absl::Cord ContentCord(const Tensor& tensor);
absl::Cord TensorCord(const Tensor& tensor);

}  // namespace kiln

// Messages as gRPC sends them.
#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"

namespace kiln {

// Shares the chunks of a long cord, and keeps them alive.
grpc::ByteBuffer ToByteBuffer(const absl::Cord& message);
absl::StatusOr<grpc::ByteBuffer> ToByteBuffer(const google::protobuf::Message& message);

}  // namespace kiln

// Messages as gRPC sends and receives them.
#pragma once

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "base/memory.h"

namespace kiln {

// Shares the chunks of a long cord, and keeps them alive.
grpc::ByteBuffer ToByteBuffer(const absl::Cord& message);
absl::StatusOr<grpc::ByteBuffer> ToByteBuffer(const google::protobuf::Message& message);

absl::string_view SliceBytes(const grpc::Slice& slice);

// Inflates a message, if it came compressed, and then charges `memory` for it.
absl::Status Decompress(grpc::ByteBuffer& message, MemoryCharge& memory);

}  // namespace kiln

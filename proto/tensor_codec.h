// Tensor to and from TensorProto, whole or in pieces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/tensor.h"
#include "proto/tensor.pb.h"

namespace kiln {

// A reference type becomes the type that it refers to. The result may be one no tensor can hold.
absl::StatusOr<DType> DecodeDType(int wire_type);
proto::DataType EncodeDType(DType dtype);
// Without dims, the rank is unknown.
void EncodeShape(const std::optional<Dims>& dims, proto::TensorShapeProto& shape);

// Decodes the tensors of one request or graph. A list of one value can stand for any number of
// elements, so the bytes made by such repetition are counted, and limited, across calls.
class TensorDecoder {
 public:
  static constexpr int64_t kMaxRepeatedBytes = int64_t{4} << 30;

  // Numeric `tensor_content` is adopted without a copy.
  absl::StatusOr<Tensor> Decode(proto::TensorProto message);

 private:
  absl::Status ChargeRepeats(const TensorType& type, int64_t listed, int64_t bytes_each);
  absl::StatusOr<Tensor> DecodeStringList(const TensorType& type, proto::TensorProto& message);
  template <typename Element, typename List>
  absl::StatusOr<Tensor> DecodeList(const TensorType& type, const List& values);

  int64_t budget_ = kMaxRepeatedBytes;
};

// Writes the type, and the elements as `tensor_content`.
void EncodeTensor(const Tensor& tensor, proto::TensorProto& message);
// The same, with every element in the list for its dtype. There must be fewer than 2^31.
void EncodeTensorAsList(const Tensor& tensor, proto::TensorProto& message);
// Writes only dtype and shape.
void EncodeType(const TensorType& type, proto::TensorProto& message);

// The bytes of `tensor_content`, and their number. The view points into `tensor`, or for strings
// into `scratch`.
absl::string_view TensorContent(const Tensor& tensor, std::string& scratch);
int64_t TensorContentBytes(const Tensor& tensor);

// Rebuilds a tensor whose `tensor_content` arrives in pieces, each copied once, to its final place.
class TensorAssembler {
 public:
  // `header` gives dtype and shape.
  static absl::StatusOr<TensorAssembler> Start(const proto::TensorProto& header,
                                               uint64_t content_bytes);

  // Fails if `piece` is longer than what is missing.
  absl::Status Append(absl::string_view piece);
  bool complete() const { return filled_ == size_; }
  // Requires complete().
  absl::StatusOr<Tensor> Finish() &&;

 private:
  TensorAssembler() = default;

  TensorType type_;
  std::shared_ptr<std::byte> content_;
  size_t size_ = 0;
  size_t filled_ = 0;
};

}  // namespace kiln

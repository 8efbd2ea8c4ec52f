#include "proto/tensor_codec.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/quantized.h"
#include "base/spill.h"
#include "base/status.h"
#include "google/protobuf/io/coded_stream.h"

namespace kiln {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

static_assert(std::endian::native == std::endian::little, "tensor_content is used as it is");

constexpr size_t kMaxVarintBytes = 10;
// What an element of a string tensor takes, beside its text.
constexpr int64_t kStringOverhead = sizeof(std::string) + sizeof(void*);

absl::StatusOr<TensorType> DecodeType(const proto::TensorProto& message) {
  TensorType type;
  KILN_ASSIGN_OR_RETURN(type.dtype, DecodeDType(message.dtype()));
  if (type.dtype == DType::kInvalid) return Invalid("the tensor has no dtype");
  if (!IsSupported(type.dtype)) {
    return absl::UnimplementedError(
        absl::StrCat("tensors of ", Name(type.dtype), " are not supported"));
  }
  if (message.tensor_shape().unknown_rank()) return Invalid("a tensor's rank cannot be unknown");
  if (const int rank = message.tensor_shape().dim_size(); rank > LimitOf(Limit::kRank)) {
    return OverLimit(Limit::kRank, absl::StrCat("rank ", rank));
  }
  for (const auto& dim : message.tensor_shape().dim()) type.dims.push_back(dim.size());
  KILN_RETURN_IF_ERROR(ValidateDims(type.dims));
  return type;
}

absl::Status CheckContentSize(const TensorType& type, uint64_t bytes) {
  if (type.dtype != DType::kString) {
    if (bytes != type.bytes()) {
      return Invalid("expected %d bytes of content for %s, got %d", type.bytes(), Print(type),
                     bytes);
    }
    if (type.bytes() > MaxAllocationBytes()) return OverLimit(Limit::kTensorBytes, Print(type));
    return absl::OkStatus();
  }
  if (bytes < type.size()) {
    return Invalid("expected at least %d bytes of content for %s, got %d", type.size(), Print(type),
                   bytes);
  }
  if (type.size() > MaxAllocationBytes() / kStringOverhead) {
    return OverLimit(Limit::kTensorBytes, Print(type));
  }
  return absl::OkStatus();
}

template <typename Element, typename List>
void EncodeList(const Tensor& tensor, List& list) {
  const auto* elements = reinterpret_cast<const Element*>(tensor.data());
  list.Add(elements, elements + tensor.size());
}

std::optional<uint64_t> ConsumeVarint(absl::string_view& bytes) {
  CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                      static_cast<int>(std::min(bytes.size(), kMaxVarintBytes)));
  uint64_t value = 0;
  if (!in.ReadVarint64(&value)) return std::nullopt;
  bytes.remove_prefix(in.CurrentPosition());
  return value;
}

absl::StatusOr<Tensor> DecodeStringContent(const TensorType& type, absl::string_view content) {
  const auto mismatch = [&] {
    return Invalid("the string lengths of %s do not add up to its content", Print(type));
  };
  std::vector<uint64_t> lengths(type.size());
  for (uint64_t& length : lengths) {
    const std::optional<uint64_t> value = ConsumeVarint(content);
    if (!value) return mismatch();
    length = *value;
  }
  std::vector<std::string> strings;
  strings.reserve(lengths.size());
  for (uint64_t length : lengths) {
    if (length > content.size()) return mismatch();
    strings.emplace_back(content.substr(0, length));
    content.remove_prefix(length);
  }
  if (!content.empty()) return mismatch();
  return Tensor::FromStrings(type.dims, std::move(strings));
}

// `size` has passed CheckContentSize.
absl::StatusOr<Tensor> AdoptContent(TensorType type, std::shared_ptr<std::byte> data, size_t size) {
  if (type.dtype == DType::kString) {
    return DecodeStringContent(type, {reinterpret_cast<const char*>(data.get()), size});
  }
  if (type.dtype == DType::kBool) {
    // Kernels rely on true being exactly 1.
    for (std::byte& flag : absl::MakeSpan(data.get(), size)) flag = std::byte{flag != std::byte{0}};
  }
  return Tensor::Wrap(std::move(type), std::move(data));
}

// TensorProto does not declare scomplex_val and dcomplex_val, so they arrive as unknown fields. The
// text parser drops those: an absent list cannot be taken for zeros, as for other dtypes.
constexpr int kSComplexValField = 9;
constexpr int kDComplexValField = 12;

template <typename Part>
absl::StatusOr<std::vector<std::complex<Part>>> ComplexList(const proto::TensorProto& message,
                                                            int number) {
  using google::protobuf::UnknownField;
  const auto& unknown = proto::TensorProto::GetReflection()->GetUnknownFields(message);
  std::string packed;
  for (int i = 0; i < unknown.field_count(); ++i) {
    const UnknownField& field = unknown.field(i);
    if (field.number() == number && field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
      packed += field.length_delimited();
    }
  }
  const auto is_zero = [](const auto& dim) { return dim.size() == 0; };
  if (packed.empty() && std::ranges::none_of(message.tensor_shape().dim(), is_zero)) {
    return absl::UnimplementedError(
        "complex64 and complex128 values are read only from tensor_content or a binary list");
  }
  std::vector<std::complex<Part>> values(packed.size() / (2 * sizeof(Part)));
  if (packed.size() % (2 * sizeof(Part)) != 0) return Invalid("a complex value is cut short");
  std::ranges::copy(packed, reinterpret_cast<char*>(values.data()));
  return values;
}

void EncodeDims(DimSpan dims, proto::TensorShapeProto& shape) {
  for (const int64_t extent : dims) shape.add_dim()->set_size(extent);
}

}  // namespace

absl::StatusOr<DType> DecodeDType(int wire_type) {
  constexpr int kRefOffset = 100;
  const int number = wire_type > kRefOffset ? wire_type - kRefOffset : wire_type;
  if (number < 0 || number >= static_cast<int>(DType::kToken)) {
    return Invalid("%d is not a dtype", wire_type);
  }
  return static_cast<DType>(number);
}

proto::DataType EncodeDType(DType dtype) { return static_cast<proto::DataType>(dtype); }

absl::StatusOr<Tensor> TensorDecoder::Decode(proto::TensorProto message) {
  KILN_ASSIGN_OR_RETURN(TensorType type, DecodeType(message));
  if (const size_t size = message.tensor_content().size(); size > 0) {
    KILN_RETURN_IF_ERROR(CheckContentSize(type, size));
    auto owner = std::make_shared<std::string>(std::move(*message.mutable_tensor_content()));
    auto content =
        Spillable({owner, reinterpret_cast<std::byte*>(owner->data())}, std::ssize(*owner));
    return AdoptContent(std::move(type), std::move(content), size);
  }
  switch (StorageDType(type.dtype)) {
    case DType::kBool:
      return DecodeList<bool>(type, message.bool_val());
    case DType::kI8:
    case DType::kU8:
      return DecodeList<uint8_t>(type, message.int_val());
    case DType::kI16:
    case DType::kU16:
      return DecodeList<uint16_t>(type, message.int_val());
    case DType::kI32:
      return DecodeList<int32_t>(type, message.int_val());
    case DType::kU32:
      return DecodeList<uint32_t>(type, message.uint32_val());
    case DType::kI64:
      return DecodeList<int64_t>(type, message.int64_val());
    case DType::kU64:
      return DecodeList<uint64_t>(type, message.uint64_val());
    case DType::kF16:
    case DType::kBF16:
      return DecodeList<uint16_t>(type, message.half_val());
    case DType::kF32:
      return DecodeList<float>(type, message.float_val());
    case DType::kF64:
      return DecodeList<double>(type, message.double_val());
    case DType::kC64: {
      KILN_ASSIGN_OR_RETURN(const auto values, ComplexList<float>(message, kSComplexValField));
      return DecodeList<std::complex<float>>(type, values);
    }
    case DType::kC128: {
      KILN_ASSIGN_OR_RETURN(const auto values, ComplexList<double>(message, kDComplexValField));
      return DecodeList<std::complex<double>>(type, values);
    }
    default:
      KILN_CHECK(type.dtype == DType::kString);
      return DecodeStringList(type, message);
  }
}

absl::Status TensorDecoder::ChargeRepeats(const TensorType& type, int64_t listed,
                                          int64_t bytes_each) {
  const int64_t repeats = std::max<int64_t>(type.size() - listed, 0);
  if (repeats > budget_ / bytes_each) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "filling %s from %d listed values passes the limit of %d repeated bytes per request",
        Print(type), listed, kMaxRepeatedBytes));
  }
  budget_ -= repeats * bytes_each;
  return absl::OkStatus();
}

template <typename Element, typename List>
absl::StatusOr<Tensor> TensorDecoder::DecodeList(const TensorType& type, const List& values) {
  KILN_RETURN_IF_ERROR(ChargeRepeats(type, values.size(), sizeof(Element)));
  KILN_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  auto* elements = reinterpret_cast<Element*>(tensor.mutable_data());
  const int64_t listed = std::min<int64_t>(values.size(), type.size());
  std::copy_n(values.data(), listed, elements);
  std::fill(elements + listed, elements + type.size(),
            listed > 0 ? elements[listed - 1] : Element{});
  return tensor;
}

absl::StatusOr<Tensor> TensorDecoder::DecodeStringList(const TensorType& type,
                                                       proto::TensorProto& message) {
  auto& values = *message.mutable_string_val();
  const std::string last = values.empty() ? "" : *values.rbegin();
  const int64_t bytes_each = kStringOverhead + std::ssize(last);
  KILN_RETURN_IF_ERROR(ChargeRepeats(type, values.size(), bytes_each));
  if (type.size() - values.size() > MaxAllocationBytes() / bytes_each) {
    return OverLimit(Limit::kTensorBytes, Print(type));
  }
  std::vector<std::string> strings(std::make_move_iterator(values.begin()),
                                   std::make_move_iterator(values.end()));
  strings.resize(type.size(), last);
  return Tensor::FromStrings(type.dims, std::move(strings));
}

void EncodeShape(const std::optional<Dims>& dims, proto::TensorShapeProto& shape) {
  shape.set_unknown_rank(!dims);
  if (dims) EncodeDims(*dims, shape);
}

void EncodeType(const TensorType& type, proto::TensorProto& message) {
  message.set_dtype(EncodeDType(type.dtype));
  EncodeDims(type.dims, *message.mutable_tensor_shape());
}

void EncodeTensor(const Tensor& tensor, proto::TensorProto& message) {
  EncodeType(tensor.type(), message);
  std::string& content = *message.mutable_tensor_content();
  const absl::string_view bytes = TensorContent(tensor, content);
  if (bytes.data() != content.data()) content.assign(bytes.data(), bytes.size());
}

void EncodeTensorAsList(const Tensor& tensor, proto::TensorProto& message) {
  EncodeType(tensor.type(), message);
  switch (StorageDType(tensor.dtype())) {
    case DType::kF32:
      return EncodeList<float>(tensor, *message.mutable_float_val());
    case DType::kF64:
      return EncodeList<double>(tensor, *message.mutable_double_val());
    case DType::kF16:
    case DType::kBF16:
      return EncodeList<uint16_t>(tensor, *message.mutable_half_val());
    case DType::kBool:
      return EncodeList<uint8_t>(tensor, *message.mutable_bool_val());
    case DType::kI8:
      return EncodeList<int8_t>(tensor, *message.mutable_int_val());
    case DType::kU8:
      return EncodeList<uint8_t>(tensor, *message.mutable_int_val());
    case DType::kI16:
      return EncodeList<int16_t>(tensor, *message.mutable_int_val());
    case DType::kU16:
      return EncodeList<uint16_t>(tensor, *message.mutable_int_val());
    case DType::kI32:
      return EncodeList<int32_t>(tensor, *message.mutable_int_val());
    case DType::kU32:
      return EncodeList<uint32_t>(tensor, *message.mutable_uint32_val());
    case DType::kI64:
      return EncodeList<int64_t>(tensor, *message.mutable_int64_val());
    case DType::kU64:
      return EncodeList<uint64_t>(tensor, *message.mutable_uint64_val());
    case DType::kString:
      for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
        message.add_string_val(std::string(tensor.StringAt(i)));
      }
      return;
    default:
      message.set_tensor_content(std::string(tensor.raw()));
  }
}

absl::string_view TensorContent(const Tensor& tensor, std::string& scratch) {
  if (tensor.dtype() != DType::kString) return tensor.raw();
  scratch.clear();
  scratch.reserve(TensorContentBytes(tensor));
  const int64_t count = tensor.size();
  for (int64_t i = 0; i < count; ++i) {
    uint8_t varint[kMaxVarintBytes];
    const uint8_t* end = CodedOutputStream::WriteVarint64ToArray(tensor.StringAt(i).size(), varint);
    scratch.append(reinterpret_cast<const char*>(varint), end - varint);
  }
  for (int64_t i = 0; i < count; ++i) absl::StrAppend(&scratch, tensor.StringAt(i));
  return scratch;
}

int64_t TensorContentBytes(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return tensor.bytes();
  size_t bytes = 0;
  for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
    const size_t length = tensor.StringAt(i).size();
    bytes += CodedOutputStream::VarintSize64(length) + length;
  }
  return static_cast<int64_t>(bytes);
}

absl::StatusOr<TensorAssembler> TensorAssembler::Start(const proto::TensorProto& header,
                                                       uint64_t content_bytes) {
  TensorAssembler assembler;
  KILN_ASSIGN_OR_RETURN(assembler.type_, DecodeType(header));
  KILN_RETURN_IF_ERROR(CheckContentSize(assembler.type_, content_bytes));
  const uint64_t clamped = std::min<uint64_t>(content_bytes, std::numeric_limits<int64_t>::max());
  KILN_ASSIGN_OR_RETURN(assembler.content_, AllocateBytes(static_cast<int64_t>(clamped)));
  assembler.size_ = content_bytes;
  return assembler;
}

absl::Status TensorAssembler::Append(absl::string_view piece) {
  if (piece.size() > size_ - filled_) {
    return Invalid("expected %d more bytes of content for %s, got %d", size_ - filled_,
                   Print(type_), piece.size());
  }
  std::ranges::copy(piece, reinterpret_cast<char*>(content_.get()) + filled_);
  filled_ += piece.size();
  return absl::OkStatus();
}

absl::StatusOr<Tensor> TensorAssembler::Finish() && {
  KILN_CHECK(complete());
  return AdoptContent(std::move(type_), std::move(content_), size_);
}

}  // namespace kiln

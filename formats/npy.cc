#include "formats/npy.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/complex.h"
#include "base/element.h"
#include "base/memory.h"
#include "base/status.h"

namespace kiln {
namespace {

// The file's items, whatever they mean, as a matrix of bytes with one row for each.
absl::StatusOr<Tensor> ReadItems(std::istream& in, const NpyHeader& header) {
  KILN_ASSIGN_OR_RETURN(Tensor items,
                        Tensor::Allocate({DType::kU8, {header.type.size(), header.item_bytes}}));
  if (!in.read(reinterpret_cast<char*>(items.mutable_data()), items.bytes())) {
    return Invalid("the file is truncated: expected %d bytes of %s, got %d", items.bytes(),
                   Print(header.type), in.gcount());
  }
  return items;
}

void SwapBytes(Tensor& items, int64_t word_bytes) {
  std::byte* const end = items.mutable_data() + items.bytes();
  for (std::byte* word = items.mutable_data(); word < end; word += word_bytes) {
    std::reverse(word, word + word_bytes);
  }
}

// Spreads `count` adjacent items `stride` bytes apart.
void Spread(const std::byte* from, int64_t count, int64_t item_bytes, int64_t stride,
            std::byte* to) {
  const auto copy = [&](auto bytes) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * stride, from + i * bytes, bytes);
  };
  if (item_bytes == 4) return copy(std::integral_constant<int, 4>());
  if (item_bytes == 8) return copy(std::integral_constant<int, 8>());
  copy(item_bytes);
}

absl::StatusOr<Tensor> ToRowMajor(const Tensor& items, const NpyHeader& header) {
  if (items.bytes() == 0 || header.type.rank() < 2) return items;
  KILN_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(items.type()));
  // The file walks the axes in reverse, so the first is whole at each index of the others.
  const Dims dims(header.type.dims.rbegin(), header.type.dims.rend() - 1);
  Dims strides = RowMajorStrides(header.type.dims);
  std::ranges::reverse(strides);
  Dims index(dims.size(), 0);
  const std::byte* run = items.data();
  do {
    int64_t position = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) position += index[axis] * strides[axis];
    Spread(run, header.type.dims[0], header.item_bytes, strides.back() * header.item_bytes,
           result.mutable_data() + position * header.item_bytes);
    run += header.type.dims[0] * header.item_bytes;
  } while (NextIndex(dims, index));
  return result;
}

absl::StatusOr<std::string> Utf32ToUtf8(absl::string_view bytes) {
  constexpr uint32_t kLeadBits[] = {0x00, 0xc0, 0xe0, 0xf0};
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += sizeof(uint32_t)) {
    uint32_t code = 0;
    std::memcpy(&code, &bytes[i], sizeof code);
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
      return Invalid("a string holds U+%X, which is not a character", code);
    }
    const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text += static_cast<char>(kLeadBits[trailing] | code >> (6 * trailing));
    for (int k = trailing; k-- > 0;) text += static_cast<char>(0x80 | (code >> (6 * k) & 0x3f));
  }
  return text;
}

absl::StatusOr<Tensor> ToStrings(const Tensor& items, const NpyHeader& header) {
  if (header.type.size() > MaxAllocationBytes() / sizeof(std::string)) {
    return absl::ResourceExhaustedError(Print(header.type) + " does not fit in memory");
  }
  std::vector<std::string> strings(header.type.size());
  for (size_t i = 0; i < strings.size(); ++i) {
    const absl::string_view item = items.raw().substr(i * header.item_bytes, header.item_bytes);
    KILN_ASSIGN_OR_RETURN(strings[i], header.utf32 ? Utf32ToUtf8(item) : std::string(item));
    strings[i].erase(strings[i].find_last_not_of('\0') + 1);
  }
  return Tensor::FromStrings(header.type.dims, std::move(strings));
}

Tensor ToNumbers(Tensor items, const TensorType& type) {
  if (type.dtype == DType::kBool) {
    // A view of other data can hold any byte, and kernels rely on true being exactly 1.
    for (std::byte& flag : absl::MakeSpan(items.mutable_data(), items.bytes())) {
      flag = std::byte{flag != std::byte{0}};
    }
  }
  const auto owner = std::make_shared<Tensor>(std::move(items));
  return Tensor::Wrap(type, {owner, owner->mutable_data()});
}

absl::StatusOr<NpyBytes> EncodeStrings(const Tensor& tensor) {
  const int64_t count = tensor.size();
  int64_t width = 1;
  for (int64_t i = 0; i < count; ++i) width = std::max(width, std::ssize(tensor.StringAt(i)));
  KILN_ASSIGN_OR_RETURN(Tensor body, Tensor::Allocate({DType::kU8, {count, width}}));
  char* const rows = reinterpret_cast<char*>(body.mutable_data());
  std::fill_n(rows, body.bytes(), '\0');
  for (int64_t i = 0; i < count; ++i) std::ranges::copy(tensor.StringAt(i), rows + i * width);
  return NpyBytes{EncodeNpyHeader(tensor.type(), width), std::move(body)};
}

absl::StatusOr<Tensor> WidenBfloat16(const Tensor& tensor) {
  KILN_ASSIGN_OR_RETURN(Tensor wide, Tensor::Allocate({DType::kF32, tensor.dims()}));
  for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
    StoreDouble(DType::kF32, wide.mutable_data(), i, tensor.DoubleAt(i));
  }
  return wide;
}

}  // namespace

absl::StatusOr<Tensor> ReadNpy(std::istream& in) {
  KILN_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(in));
  if (!header.members.empty()) {
    return absl::UnimplementedError("structured arrays are not supported: save one field of it");
  }
  KILN_ASSIGN_OR_RETURN(Tensor items, ReadItems(in, header));
  return DecodeNpyItems(std::move(items), header);
}

absl::StatusOr<Tensor> DecodeNpyItems(Tensor items, const NpyHeader& header) {
  const bool is_string = header.type.dtype == DType::kString;
  if (header.big_endian && header.utf32) SwapBytes(items, sizeof(uint32_t));
  if (header.big_endian && !is_string) SwapBytes(items, SizeOf(PartDType(header.type.dtype)));
  if (header.fortran_order) {
    KILN_ASSIGN_OR_RETURN(items, ToRowMajor(items, header));
  }
  return is_string ? ToStrings(items, header) : ToNumbers(std::move(items), header.type);
}

absl::StatusOr<Tensor> ReadNpyFile(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return Invalid("%s: expected a .npy file, got a directory", path);
  }
  std::ifstream in(path, std::ios::binary);
  if (!in) return absl::ErrnoToStatus(errno, path + ": cannot open");
  absl::StatusOr<Tensor> tensor = ReadNpy(in);
  if (!tensor.ok()) return Annotate(tensor.status(), path);
  return tensor;
}

absl::StatusOr<NpyBytes> EncodeNpy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return EncodeStrings(tensor);
  KILN_ASSIGN_OR_RETURN(Tensor body,
                        tensor.dtype() == DType::kBF16 ? WidenBfloat16(tensor) : tensor);
  return NpyBytes{EncodeNpyHeader(body.type(), SizeOf(body.dtype())), body};
}

absl::Status WriteNpyFile(const std::string& path, const Tensor& tensor) {
  KILN_ASSIGN_OR_RETURN(const NpyBytes bytes, EncodeNpy(tensor));
  std::ofstream out(path, std::ios::binary);
  out << bytes.header << bytes.body.raw();
  out.close();
  return out ? absl::OkStatus() : absl::ErrnoToStatus(errno, path + ": cannot write");
}

}  // namespace kiln

#include "compiler/import/tflite/lite_constants.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "base/memory.h"
#include "base/status.h"
#include "formats/byte_coding.h"

namespace kiln {
namespace {

absl::Status WrongSize(const TensorType& type, absl::string_view bytes) {
  return Invalid("its buffer of %d bytes does not hold %s", bytes.size(), Print(type));
}

// A count, and then where each string starts and the last one ends.
absl::StatusOr<Tensor> DecodeStrings(const TensorType& type, absl::string_view bytes) {
  ByteCursor cursor(bytes);
  if (cursor.Word<uint32_t>() != type.size()) return WrongSize(type, bytes);
  std::vector<std::string> strings;
  for (auto begin = cursor.Word<uint32_t>(); std::ssize(strings) < type.size();) {
    const auto end = cursor.Word<uint32_t>();
    if (!cursor.ok() || end < begin || end > bytes.size()) return WrongSize(type, bytes);
    strings.emplace_back(bytes.substr(begin, end - begin));
    begin = end;
  }
  return Tensor::FromStrings(type.dims, std::move(strings));
}

// A sparse tensor is a tree with a level for each axis, and then for each axis of its blocks. The
// values are its leaves, in order.
class SparseTree {
 public:
  SparseTree(absl::string_view values, Tensor& dense) : values_(values), dense_(dense) {}

  bool Read(const FlatTable& sparsity) {
    const std::vector<int64_t> order = sparsity.List<int32_t, int64_t>(0);
    const std::vector<int64_t> blocked = sparsity.List<int32_t, int64_t>(1);
    const std::vector<FlatTable> tables = sparsity.Tables(2);
    const int rank = dense_.rank();
    if (order.size() != rank + blocked.size() || tables.size() != order.size() ||
        OtherAxes(rank, blocked).size() + blocked.size() != rank ||
        !OtherAxes(std::ssize(order), order).empty()) {
      return false;
    }
    Dims extents = dense_.dims();
    Dims strides = RowMajorStrides(extents);
    for (size_t block = 0; block < blocked.size(); ++block) {
      const auto size =
          tables[std::ranges::find(order, rank + block) - order.begin()].Get<int32_t>(1);
      const int64_t axis = blocked[block];
      if (size < 1 || extents[axis] % size != 0) return false;
      extents[axis] /= size;
      extents.push_back(size);
      strides.push_back(int64_t{strides[axis]});
      strides[axis] *= size;
    }
    for (size_t i = 0; i < order.size(); ++i) {
      levels_.push_back({extents[order[i]], strides[order[i]], tables[i].Flag(0),
                         Indices(tables[i], 2), Indices(tables[i], 4)});
    }
    return dense_.size() == 0 || Visit(0, 0, 0);
  }

 private:
  struct Level {
    int64_t extent;
    int64_t stride;
    bool is_sparse;
    std::vector<int64_t> segments;  // For each parent, where its children start in `indices`.
    std::vector<int64_t> indices;
  };

  static std::vector<int64_t> Indices(const FlatTable& level, int field) {
    const FlatTable list = level.Table(field + 1);
    const auto kind = level.Get<uint8_t>(field);
    if (kind == 1) return list.List<int32_t, int64_t>(0);
    return kind == 2 ? list.List<uint16_t, int64_t>(0) : list.List<uint8_t, int64_t>(0);
  }

  bool Visit(size_t depth, int64_t number, int64_t position) {
    if (depth == levels_.size()) {
      const absl::string_view value = values_.Bytes(SizeOf(dense_.dtype()));
      std::ranges::copy(value,
                        reinterpret_cast<char*>(dense_.mutable_data()) + position * value.size());
      return values_.ok();
    }
    const Level& level = levels_[depth];
    if (level.is_sparse && number + 1 >= level.segments.size()) return false;
    const int64_t begin = level.is_sparse ? level.segments[number] : number * level.extent;
    const int64_t end = level.is_sparse ? level.segments[number + 1] : begin + level.extent;
    if (level.is_sparse && (begin < 0 || end < begin || end > std::ssize(level.indices) ||
                            end - begin > level.extent)) {
      return false;
    }
    for (int64_t child = begin; child < end; ++child) {
      const int64_t index = level.is_sparse ? level.indices[child] : child - begin;
      if (index < 0 || index >= level.extent ||
          !Visit(depth + 1, child, position + index * level.stride))
        return false;
    }
    return true;
  }

  ByteCursor values_;
  Tensor& dense_;
  std::vector<Level> levels_;
};

}  // namespace

absl::StatusOr<Tensor> DecodeLiteConstant(const TensorType& type, absl::string_view bytes,
                                          bool nibbles, const FlatTable& sparsity) {
  if (type.dtype == DType::kString) return DecodeStrings(type, bytes);
  const int64_t needed = nibbles ? CeilDiv(type.size(), 2) : type.bytes();
  if (sparsity.is_present() ? nibbles : std::ssize(bytes) < needed) return WrongSize(type, bytes);
  KILN_ASSIGN_OR_RETURN(std::shared_ptr<std::byte> block, AllocateBytes(type.bytes()));
  Tensor tensor = Tensor::Wrap(type, std::move(block));
  const absl::Span<int8_t> out(reinterpret_cast<int8_t*>(tensor.mutable_data()), type.bytes());
  if (sparsity.is_present()) {
    std::ranges::fill(out, 0);
    if (!SparseTree(bytes, tensor).Read(sparsity)) return Invalid("its sparse layout is malformed");
  } else if (nibbles) {
    for (size_t i = 0; i < out.size(); ++i) {
      out[i] = static_cast<int8_t>(((bytes[i / 2] >> (i % 2 * 4) & 15) ^ 8) - 8);
    }
  } else {
    std::copy_n(bytes.begin(), out.size(), out.begin());
  }
  if (type.dtype == DType::kBool) std::ranges::replace_if(out, std::identity(), 1);
  return tensor;
}

}  // namespace kiln

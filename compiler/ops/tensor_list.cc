#include "compiler/ops/tensor_list.h"

#include <algorithm>

#include "base/status.h"

namespace kiln {

static_assert(kMaxItems <= PersistentArray<Item>::kCapacity);

absl::StatusOr<TensorList> TensorList::OfRows(Tensor rows, PartialShape element_shape) {
  TensorList list(rows.dtype(), std::move(element_shape));
  KILN_RETURN_IF_ERROR(list.Resize(rows.dims()[0]));
  KILN_RETURN_IF_ERROR(list.SetAll(std::move(rows)));
  return list;
}

Tensor TensorList::At(int64_t index) const {
  if (const Item* item = items_.Get(index)) return item->tensor();
  return index < num_rows_ ? ItemAtRow(rows_->tensor(), index) : Tensor();
}

absl::Status TensorList::ForEach(Visitor visit) const {
  for (int64_t i = 0; i < num_rows_; ++i) KILN_RETURN_IF_ERROR(visit(i, At(i)));
  return items_.ForEach([&](int64_t i, const Item& item) {
    return i < num_rows_ ? absl::OkStatus() : visit(i, item.tensor());
  });
}

const Tensor* TensorList::AsRows() const {
  const bool intact = writes_ == 0 && size_ > 0 && num_rows_ == size_;
  return intact && rows_->tensor().dims()[0] == size_ ? &rows_->tensor() : nullptr;
}

absl::Status TensorList::Resize(int64_t size) {
  KILN_RETURN_IF_ERROR(CheckItemCount(size));
  if (size == size_ - 1) {
    if (items_.Get(size) != nullptr) items_.Set(size, nullptr);  // Touches only the focus.
  } else if (size < size_) {
    items_.EraseFrom(size);
  }
  size_ = size;
  num_rows_ = std::min(num_rows_, size);
  return absl::OkStatus();
}

absl::Status TensorList::Set(int64_t index, Tensor element) {
  KILN_RETURN_IF_ERROR(CheckItemType(dtype_, element_shape_, element.type()));
  KILN_RETURN_IF_ERROR(CheckItemIndex(index, size_));
  Store(index, std::move(element));
  return absl::OkStatus();
}

absl::Status TensorList::SetAll(Tensor rows) {
  KILN_RETURN_IF_ERROR(
      CheckItemType(dtype_, element_shape_, {rows.dtype(), ItemDims(rows.dims())}));
  items_ = {};
  writes_ = 0;
  num_rows_ = size_;
  rows_ = std::make_shared<Item>(std::move(rows));
  return absl::OkStatus();
}

void TensorList::Store(int64_t index, Tensor element) {
  items_.Set(index, std::make_shared<Item>(std::move(element)));
  ++writes_;
}

absl::Status TensorList::Push(Tensor element) {
  if (max_size_ != kUnbounded && size_ >= max_size_) {
    return Invalid("the list is full: max_num_elements is %d", max_size_);
  }
  KILN_RETURN_IF_ERROR(Resize(size_ + 1));
  return Set(size_ - 1, std::move(element));
}

std::string TensorList::Describe() const {
  return absl::StrFormat("list of %d %s%s", size_, ShortName(dtype_), Print(element_shape_));
}

absl::StatusOr<Tensor> TensorList::ZerosLike(VariantMath& math) const {
  TensorList zeros(dtype_, element_shape_);
  zeros.size_ = size_;
  KILN_RETURN_IF_ERROR(ForEach([&](int64_t i, const Tensor& element) -> absl::Status {
    KILN_ASSIGN_OR_RETURN(Tensor zero, math.ZerosLike(element));
    zeros.Store(i, std::move(zero));
    return absl::OkStatus();
  }));
  return Box(std::move(zeros));
}

absl::StatusOr<Tensor> TensorList::Plus(const Variant& other, VariantMath& math) const {
  // The gradient of a loop adds a list of one element to its total on every turn, so only the
  // sparser of the two is walked.
  const auto* dense = this;
  const auto* sparse = static_cast<const TensorList*>(&other);
  if (dense->writes_ + dense->num_rows_ < sparse->writes_ + sparse->num_rows_) {
    std::swap(dense, sparse);
  }
  if (dense->dtype_ != sparse->dtype_ || dense->size_ != sparse->size_) {
    return Invalid("cannot add %s and %s", Describe(), other.Describe());
  }
  TensorList sum = *dense;
  sum.max_size_ = kUnbounded;
  KILN_RETURN_IF_ERROR(RefineShape(sum.element_shape_, sparse->element_shape_));
  KILN_RETURN_IF_ERROR(sparse->ForEach([&](int64_t i, const Tensor& element) -> absl::Status {
    const Tensor there = dense->At(i);
    KILN_ASSIGN_OR_RETURN(Tensor total, there.has_value() ? math.Add(there, element) : element);
    sum.Store(i, std::move(total));
    return absl::OkStatus();
  }));
  return Box(std::move(sum));
}

}  // namespace kiln

#include "compiler/ops/tensor_array.h"

#include <algorithm>
#include <memory>

#include "base/status.h"

namespace kiln {

absl::Status TensorArray::CheckOpen() const {
  return is_closed_ ? Invalid("the array has been closed") : absl::OkStatus();
}

absl::Status TensorArray::Reach(int64_t index, bool grows) {
  KILN_RETURN_IF_ERROR(CheckOpen());
  if (grows && index >= size_) {
    KILN_RETURN_IF_ERROR(CheckItemCount(index + 1));
    size_ = index + 1;
  }
  return CheckItemIndex(index, size_);
}

absl::Status TensorArray::Write(int64_t index, Tensor value) {
  absl::MutexLock lock(&mu_);
  KILN_RETURN_IF_ERROR(Reach(index, options_.dynamic_size));
  KILN_RETURN_IF_ERROR(CheckItemType(options_.dtype, options_.element_shape, value.type()));
  if (options_.identical_element_shapes) options_.element_shape.dims = value.dims();

  const auto [position, is_new] = slots_.try_emplace(index, Slot{value.dims(), Item()});
  Slot& slot = position->second;
  if (slot.was_read) return Invalid("cannot write element %d: it has already been read", index);
  if (!is_new && !options_.is_gradient) {
    return Invalid("cannot write element %d: it has already been written", index);
  }
  if (slot.dims != value.dims()) {
    return Invalid("cannot add %s to element %d, of shape %s", Print(value.type()), index,
                   Print(slot.dims));
  }
  if (slot.item.tensor().has_value() && value.size() > 0) {
    KILN_ASSIGN_OR_RETURN(value, AddItems(slot.item.tensor(), value));
    has_sums_ = true;
  }
  slot.item = Item(std::move(value));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> TensorArray::Read(int64_t index) {
  absl::MutexLock lock(&mu_);
  KILN_RETURN_IF_ERROR(Reach(index, options_.is_gradient));
  auto position = slots_.find(index);
  if (position == slots_.end()) {
    KILN_ASSIGN_OR_RETURN(Dims dims, KnownItemDims(options_.element_shape));
    position = slots_.emplace(index, Slot{std::move(dims), Item()}).first;
  }
  Slot& slot = position->second;
  if (std::exchange(slot.was_read, true) && options_.clear_after_read) {
    return Invalid("cannot read element %d twice, because clear_after_read is set", index);
  }
  Tensor value = slot.item.tensor();
  if (options_.clear_after_read) slot.item = Item();
  return value.has_value() ? std::move(value) : BlankItem({options_.dtype, slot.dims});
}

Tensor TensorArray::Peek(int64_t index) const {
  absl::MutexLock lock(&mu_);
  const auto position = slots_.find(index);
  return position != slots_.end() ? position->second.item.tensor() : Tensor();
}

absl::StatusOr<int64_t> TensorArray::Size() const {
  absl::MutexLock lock(&mu_);
  KILN_RETURN_IF_ERROR(CheckOpen());
  return size_;
}

absl::Status TensorArray::Expect(DType dtype, const PartialShape& element_shape) {
  absl::MutexLock lock(&mu_);
  KILN_RETURN_IF_ERROR(CheckOpen());
  if (dtype != options_.dtype) {
    return Invalid("expected an array of %s, got one of %s", Name(dtype), Name(options_.dtype));
  }
  return RefineShape(options_.element_shape, element_shape);
}

absl::Status TensorArray::MarkSplit(int64_t count) {
  absl::MutexLock lock(&mu_);
  KILN_RETURN_IF_ERROR(CheckOpen());
  if (count != (options_.dynamic_size ? std::max(size_, count) : size_)) {
    return Invalid("expected a length for each of %d elements, got %d", size_, count);
  }
  if (!options_.is_gradient) split_size_ = count;
  return absl::OkStatus();
}

absl::StatusOr<int64_t> TensorArray::ConcatSize() const {
  absl::MutexLock lock(&mu_);
  KILN_RETURN_IF_ERROR(CheckOpen());
  return split_size_ && options_.is_gradient ? *split_size_ : size_;
}

absl::StatusOr<Tensor> TensorArray::Gradient(const std::string& source, DimSpan prefix) {
  absl::MutexLock lock(&mu_);
  KILN_RETURN_IF_ERROR(CheckOpen());
  if (has_sums_) return Invalid("an array whose elements were written twice has no gradient");
  options_.dynamic_size = false;
  Item& handle = gradients_[source];
  if (handle.tensor().has_value()) return handle.tensor();

  Options options = options_;
  options.clear_after_read = options.is_gradient = true;
  if (std::optional<Dims>& dims = options.element_shape.dims) dims = Join(prefix, *dims);
  const auto gradient = std::make_shared<TensorArray>(std::move(options), size_);
  absl::MutexLock gradient_lock(&gradient->mu_);
  gradient->split_size_ = split_size_;
  for (const auto& [index, slot] : slots_) gradient->slots_[index].dims = Join(prefix, slot.dims);
  handle = Item(Tensor::FromObject(DType::kResource, gradient));
  return handle.tensor();
}

void TensorArray::Close() {
  absl::MutexLock lock(&mu_);
  slots_.clear();
  is_closed_ = true;
}

}  // namespace kiln

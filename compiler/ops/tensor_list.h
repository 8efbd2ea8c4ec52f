#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "compiler/ops/items.h"
#include "compiler/ops/persistent_array.h"
#include "compiler/ops/variant.h"

namespace kiln {

// A sequence of tensors of one dtype, any of which may be unset. Whatever its size, it is copied,
// resized, read and written in constant time.
class TensorList final : public Variant {
 public:
  static constexpr char kKind[] = "list";
  static constexpr int64_t kUnbounded = -1;

  TensorList(DType dtype, PartialShape element_shape, int64_t max_size = kUnbounded)
      : dtype_(dtype), element_shape_(std::move(element_shape)), max_size_(max_size) {}

  // The list of the rows of `rows`, which it shares.
  static absl::StatusOr<TensorList> OfRows(Tensor rows, PartialShape element_shape);

  DType dtype() const { return dtype_; }
  const PartialShape& element_shape() const { return element_shape_; }
  int64_t size() const { return size_; }

  // Has no value if the element is unset. `index` must be in range.
  Tensor At(int64_t index) const;
  // Visits the elements that are set, in no particular order, until the first error.
  using Visitor = absl::FunctionRef<absl::Status(int64_t, const Tensor&)>;
  absl::Status ForEach(Visitor visit) const;
  // The tensor given to OfRows or SetAll, if the list is still just that. Otherwise null.
  const Tensor* AsRows() const;

  // New elements are unset.
  absl::Status Resize(int64_t size);
  absl::Status Set(int64_t index, Tensor element);
  // `rows` must have one for each element, and is shared.
  absl::Status SetAll(Tensor rows);
  // Checks nothing, as TensorFlow lets some ops break `element_shape`. `index` must be in range.
  void Store(int64_t index, Tensor element);
  // The only change that heeds `max_size`, as in TensorFlow.
  absl::Status Push(Tensor element);

  std::string Describe() const override;
  absl::StatusOr<Tensor> ZerosLike(VariantMath& math) const override;
  absl::StatusOr<Tensor> Plus(const Variant& other, VariantMath& math) const override;

 private:
  DType dtype_;
  PartialShape element_shape_;
  int64_t max_size_;
  int64_t size_ = 0;
  PersistentArray<Item> items_;
  int64_t writes_ = 0;  // At least the number of `items_`.
  // The first `num_rows_` elements are rows of this, except where `items_` has one.
  std::shared_ptr<const Item> rows_;
  int64_t num_rows_ = 0;
};

}  // namespace kiln

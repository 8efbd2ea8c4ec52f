// What the containers of tensors have in common: lists, arrays, stacks, maps and optionals. A
// tensor inside one is an *item*.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/graph/attr.h"

namespace kiln {

// Holds an item. Containers can nest without limit, so it lets go of handles without recursion.
class Item {
 public:
  explicit Item(Tensor tensor = {}) : tensor_(std::move(tensor)) {}
  Item(const Item&) = default;
  Item(Item&&) = default;
  Item& operator=(const Item&) = default;
  Item& operator=(Item&&) = default;
  ~Item();

  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
};

inline constexpr int64_t kMaxItems = int64_t{1} << 24;

// Refuses a size of container that is negative or over kMaxItems.
absl::Status CheckItemCount(int64_t count);
// Refuses an index outside [0, count).
absl::Status CheckItemIndex(int64_t index, int64_t count);
// Refuses an item that a container of `dtype` and `shape` cannot hold.
absl::Status CheckItemType(DType dtype, const PartialShape& shape, const TensorType& item);

// Adds what `other` knows to `shape`, or fails if they disagree.
absl::Status RefineShape(PartialShape& shape, const PartialShape& other);
absl::Status RefineShape(PartialShape& shape, DimSpan dims);
// Fails unless every extent is known.
absl::StatusOr<Dims> KnownItemDims(const PartialShape& shape);

// Zeros, empty strings or null handles.
absl::StatusOr<Tensor> BlankItem(TensorType type);

// `dims` without the first, if there is one.
Dims ItemDims(DimSpan dims);
// These share the elements of `x`, which must have the rows asked for.
Tensor ItemAtRow(const Tensor& x, int64_t row);
Tensor ItemOfRows(const Tensor& x, int64_t first, int64_t count);

// Cuts the first axis of `x` into pieces of `lengths`, which must cover it.
absl::StatusOr<std::vector<Tensor>> SplitItems(const Tensor& x, const Tensor& lengths);

// Writes `item` into `whole` from element `first` on. Boxed elements stay borrowed.
void PlaceItem(const Tensor& item, Tensor& whole, int64_t first);
// These join one or more items along a new first axis, or the one that they have.
absl::StatusOr<Tensor> StackItems(absl::Span<const Tensor> items);
absl::StatusOr<Tensor> ConcatItems(absl::Span<const Tensor> items);

// The sum of two tensors of numbers, which must be of one type.
absl::StatusOr<Tensor> AddItems(const Tensor& a, const Tensor& b);

}  // namespace kiln

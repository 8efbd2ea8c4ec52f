#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/object.h"
#include "compiler/ops/items.h"

namespace kiln {

// The mutable array of TensorFlow 1's loops, which lives as long as a tensor refers to it. An
// element is written at most once, and not after it was read; one that was never written reads as
// zeros. A gradient array instead adds up the writes to an element. Thread-safe.
class TensorArray final : public Object {
 public:
  static constexpr char kKind[] = "tensor array";

  struct Options {
    DType dtype;
    PartialShape element_shape;
    bool identical_element_shapes;  // The first write settles `element_shape`.
    bool dynamic_size;              // A write past the end extends the array.
    bool clear_after_read;          // An element may be read only once.
    bool is_gradient = false;
  };

  TensorArray(Options options, int64_t size) : options_(std::move(options)), size_(size) {}
  std::string Describe() const override { return kKind; }

  // All of these fail once the array is closed.
  absl::Status Write(int64_t index, Tensor value) ABSL_LOCKS_EXCLUDED(mu_);
  absl::StatusOr<Tensor> Read(int64_t index) ABSL_LOCKS_EXCLUDED(mu_);
  absl::StatusOr<int64_t> Size() const ABSL_LOCKS_EXCLUDED(mu_);
  // Fails unless the array holds `dtype`, and learns what `element_shape` knows.
  absl::Status Expect(DType dtype, const PartialShape& element_shape) ABSL_LOCKS_EXCLUDED(mu_);

  // What was written at `index`, unless it has been cleared; else no value. It is not a read.
  Tensor Peek(int64_t index) const ABSL_LOCKS_EXCLUDED(mu_);

  // Prepares for the `count` pieces of a split, which must fill the array.
  absl::Status MarkSplit(int64_t count) ABSL_LOCKS_EXCLUDED(mu_);
  // The elements that a concatenation reads: all, or for a gradient those of the split it undoes.
  absl::StatusOr<int64_t> ConcatSize() const ABSL_LOCKS_EXCLUDED(mu_);

  // A handle to the gradient array of the differentiation `source`. It is made on first use, with
  // zeros shaped like this array's elements after `prefix`. This array then no longer grows.
  absl::StatusOr<Tensor> Gradient(const std::string& source, DimSpan prefix)
      ABSL_LOCKS_EXCLUDED(mu_);

  void Close() ABSL_LOCKS_EXCLUDED(mu_);

 private:
  struct Slot {
    Dims dims;
    Item item;  // Has no value if it is all zeros, or was cleared.
    bool was_read = false;
  };

  absl::Status CheckOpen() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status Reach(int64_t index, bool grows) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  mutable absl::Mutex mu_;
  Options options_ ABSL_GUARDED_BY(mu_);
  int64_t size_ ABSL_GUARDED_BY(mu_);
  std::optional<int64_t> split_size_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<int64_t, Slot> slots_ ABSL_GUARDED_BY(mu_);  // Written or read.
  absl::flat_hash_map<std::string, Item> gradients_ ABSL_GUARDED_BY(mu_);
  bool has_sums_ ABSL_GUARDED_BY(mu_) = false;
  bool is_closed_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace kiln

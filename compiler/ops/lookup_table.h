#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/object.h"
#include "base/tensor.h"

namespace kiln {

// Any of TensorFlow's hash tables. A key and a value are each a tensor of a fixed type; arguments
// hold many of them, along leading axes. Thread-safe, and a call that fails changes nothing.
class LookupTable final : public Object {
 public:
  static constexpr char kKind[] = "table";

  // What sets a dense table apart: it is exported as TensorFlow's array of buckets.
  struct Buckets {
    Tensor empty_key;
    Tensor deleted_key;
    int64_t initial_count;
    double max_load;
  };

  struct Options {
    std::string name;
    TensorType key;
    TensorType value;
    bool is_mutable = false;  // Otherwise it is filled once, by Import.
    std::optional<Buckets> buckets;
  };

  explicit LookupTable(Options options);

  const Options& options() const { return options_; }
  std::string Describe() const override;
  int64_t size() const ABSL_LOCKS_EXCLUDED(mu_);
  bool is_initialized() const ABSL_LOCKS_EXCLUDED(mu_);

  // `fallback` is one value, or one for each key.
  absl::StatusOr<Tensor> Find(const Tensor& keys, const Tensor& fallback) const
      ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status Insert(const Tensor& keys, const Tensor& values) ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status Remove(const Tensor& keys) ABSL_LOCKS_EXCLUDED(mu_);
  void Clear() ABSL_LOCKS_EXCLUDED(mu_);

  // Replaces the contents. An immutable table keeps its first, and refuses others of another size.
  absl::Status Import(const Tensor& keys, const Tensor& values) ABSL_LOCKS_EXCLUDED(mu_);
  // Keys and values, in an order that depends only on the contents.
  absl::StatusOr<std::pair<Tensor, Tensor>> Export() const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  // Both sides are flattened into bytes, so one map serves every dtype.
  using Map = absl::flat_hash_map<std::string, std::string>;

  // The axes of `keys` that count keys.
  absl::StatusOr<Dims> BatchOf(const Tensor& keys) const;
  absl::Status CheckValues(const Tensor& values, DimSpan batch) const;
  absl::Status CheckMutable() const;
  absl::Status CheckInitialized() const ABSL_SHARED_LOCKS_REQUIRED(mu_);
  bool IsReserved(absl::string_view key) const;
  absl::Status CheckNoneReserved(const Tensor& keys, int64_t count) const;
  absl::StatusOr<Map> Collect(const Tensor& keys, const Tensor& values) const;

  const Options options_;
  std::string empty_key_;  // These two are flattened, and never change.
  std::string deleted_key_;
  mutable absl::Mutex mu_;
  Map map_ ABSL_GUARDED_BY(mu_);
  bool is_filled_ ABSL_GUARDED_BY(mu_) = false;
  int64_t num_buckets_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace kiln

#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/object.h"
#include "base/tensor.h"

namespace kiln {

// A resource or reference variable. Readers get a snapshot that shares its bytes, so an update may
// write in place only while Tensor::is_unshared. Thread-safe.
class Variable final : public Object {
 public:
  static constexpr char kKind[] = "variable";

  explicit Variable(std::string name) : name_(std::move(name)) {}
  std::string Describe() const override;

  // FAILED_PRECONDITION until it has been assigned. While a variable has only been initialised or
  // restored, its value is marked as a weight, and plans fold and pack it like a constant.
  absl::StatusOr<Tensor> Read() const ABSL_LOCKS_EXCLUDED(mu_);
  void Assign(Tensor value) ABSL_LOCKS_EXCLUDED(mu_);

 private:
  const std::string name_;
  mutable absl::Mutex mu_;
  Tensor value_ ABSL_GUARDED_BY(mu_);
  int64_t writes_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace kiln

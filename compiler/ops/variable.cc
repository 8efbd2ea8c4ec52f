#include "compiler/ops/variable.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

constexpr int64_t kWritesOfAWeight = 2;  // One to initialise, and one to restore.

}  // namespace

std::string Variable::Describe() const { return absl::StrCat("variable ", absl::CEscape(name_)); }

absl::StatusOr<Tensor> Variable::Read() const {
  absl::MutexLock lock(&mu_);
  if (!value_.has_value()) {
    return absl::FailedPreconditionError(absl::StrCat(Describe(), " is uninitialized"));
  }
  Tensor snapshot = value_;
  snapshot.set_is_weight(writes_ <= kWritesOfAWeight && IsFloat(value_.dtype()));
  return snapshot;
}

void Variable::Assign(Tensor value) {
  absl::MutexLock lock(&mu_);
  std::swap(value_, value);
  ++writes_;
}

}  // namespace kiln

#include "base/turnstile.h"

namespace kiln {

int64_t Turnstile::Enter() {
  absl::MutexLock lock(&mu_);
  const auto is_next = [this, ticket = arrived_++] { return admitted_ == ticket; };
  mu_.Await(absl::Condition(&is_next));
  if (!mu_.AwaitWithTimeout(absl::Condition(this, &Turnstile::HasRoom), patience_)) {
    ++round_;
    inside_ = 0;
  }
  ++admitted_;
  ++inside_;
  return round_;
}

void Turnstile::Leave(int64_t round) {
  absl::MutexLock lock(&mu_);
  if (round == round_) --inside_;
}

}  // namespace kiln

#include "base/turnstile.h"

#include "absl/time/clock.h"

namespace kiln {

int64_t Turnstile::Enter() {
  absl::MutexLock lock(&mu_);
  const auto is_next = [this, ticket = arrived_++] { return admitted_ == ticket; };
  mu_.Await(absl::Condition(&is_next));
  if (!HasRoom() &&
      !mu_.AwaitWithDeadline(absl::Condition(this, &Turnstile::HasRoom), inside_[0].expiry)) {
    inside_.erase(inside_.begin());
  }
  inside_.push_back({admitted_, absl::Now() + patience_});
  return admitted_++;
}

void Turnstile::Leave(int64_t ticket) {
  absl::MutexLock lock(&mu_);
  std::erase_if(inside_, [&](const Entry& entry) { return entry.ticket == ticket; });
}

}  // namespace kiln

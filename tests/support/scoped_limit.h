#pragma once

#include "base/limits.h"

namespace kiln {

class ScopedLimit {
 public:
  ScopedLimit(Limit limit, int64_t value) : limit_(limit) { SetLimit(limit, value); }
  ScopedLimit(const ScopedLimit&) = delete;
  ScopedLimit& operator=(const ScopedLimit&) = delete;
  ~ScopedLimit() { SetLimit(limit_, 0); }

 private:
  const Limit limit_;
};

}  // namespace kiln

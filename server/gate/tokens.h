#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "server/gate/request.h"

namespace kiln {

// The bearer tokens in a file, which has a line "ROLE TOKEN" for each. Thread-safe.
class Tokens {
 public:
  static absl::StatusOr<std::unique_ptr<Tokens>> Read(const std::string& path);

  // Reads the file again. If that fails, the tokens stay as they were.
  absl::Status Reload() ABSL_LOCKS_EXCLUDED(mu_);
  Role RoleOf(absl::string_view token) const ABSL_LOCKS_EXCLUDED(mu_);  // kNone if it is unknown.

 private:
  explicit Tokens(std::string path) : path_(std::move(path)) {}

  const std::string path_;
  mutable absl::Mutex mu_;
  // By the token's hash, so that the time of a lookup tells nothing about any token.
  absl::flat_hash_map<std::string, Role> roles_ ABSL_GUARDED_BY(mu_);
  bool is_empty_ ABSL_GUARDED_BY(mu_) = false;  // The file, when it was last read.
};

const char* Name(Role role);

}  // namespace kiln

#include "server/gate/tokens.h"

#include <openssl/sha.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text_file.h"

namespace kiln {
namespace {

constexpr size_t kShortestToken = 16;
constexpr const char* kRoleNames[] = {"none", "run", "submit", "admin"};

std::string Hash(absl::string_view token) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(hash.data()));
  return hash;
}

// Errors quote nothing, since any word may be a secret.
absl::Status AddLine(absl::string_view line, absl::flat_hash_map<std::string, Role>& roles) {
  std::vector<absl::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
  words.erase(std::ranges::find(words, '#', &absl::string_view::front), words.end());
  if (words.empty()) return absl::OkStatus();
  const auto* name = std::ranges::find_if(
      kRoleNames, [&](const char* each) { return absl::EqualsIgnoreCase(words[0], each); });
  if (words.size() != 2 || name == kRoleNames || name == std::end(kRoleNames)) {
    return Invalid("expected run, submit or admin, and then a token");
  }
  if (words[1].size() < kShortestToken || !std::ranges::all_of(words[1], absl::ascii_isgraph)) {
    return Invalid("expected a token of %d or more printable ASCII characters", kShortestToken);
  }
  const auto role = static_cast<Role>(name - kRoleNames);
  if (roles.try_emplace(Hash(words[1]), role).first->second == role) return absl::OkStatus();
  return Invalid("an earlier line gives this token another role");
}

}  // namespace

const char* Name(Role role) { return kRoleNames[static_cast<int>(role)]; }

absl::StatusOr<std::unique_ptr<Tokens>> Tokens::Read(const std::string& path) {
  std::unique_ptr<Tokens> tokens(new Tokens(path));
  KILN_RETURN_IF_ERROR(tokens->Reload());
  if (absl::MutexLock lock(&tokens->mu_); tokens->is_empty_)
    return Invalid("%s has no tokens", path);
  return tokens;
}

absl::Status Tokens::Reload() {
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path_));
  const std::string lines = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
  absl::flat_hash_map<std::string, Role> roles;
  for (int number = 0; absl::string_view line : absl::StrSplit(lines, '\n')) {
    KILN_RETURN_IF_ERROR(Annotate(AddLine(absl::StripAsciiWhitespace(line), roles),
                                  absl::StrCat(path_, ", line ", ++number)));
  }
  absl::MutexLock lock(&mu_);
  // A file that is being written may read as empty once.
  const bool was_empty = std::exchange(is_empty_, roles.empty());
  if (!is_empty_ || was_empty) roles_ = std::move(roles);
  return absl::OkStatus();
}

Role Tokens::RoleOf(absl::string_view token) const {
  const std::string hash = Hash(token);
  absl::ReaderMutexLock lock(&mu_);
  const auto found = roles_.find(hash);
  return found != roles_.end() ? found->second : Role::kNone;
}

}  // namespace kiln

#include "proto/streaming/graph_id.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <utility>

#include "absl/strings/escaping.h"
#include "base/status.h"

namespace kiln {

GraphHasher::GraphHasher() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  KILN_CHECK(context_ != nullptr && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

void GraphHasher::Add(absl::string_view bytes) {
  KILN_CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string GraphHasher::Finish() && {
  unsigned char digest[SHA256_DIGEST_LENGTH];
  KILN_CHECK(EVP_DigestFinal_ex(context_.get(), digest, nullptr) == 1);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest), sizeof digest});
}

std::string GraphId(absl::string_view bytes) {
  GraphHasher hasher;
  hasher.Add(bytes);
  return std::move(hasher).Finish();
}

}  // namespace kiln

// A graph's id is the SHA-256 of its bytes, as sha256sum prints it.
#pragma once

#include <memory>
#include <string>

#include "absl/strings/string_view.h"

struct evp_md_ctx_st;

namespace kiln {

// For bytes that arrive in pieces.
class GraphHasher {
 public:
  GraphHasher();

  void Add(absl::string_view bytes);
  std::string Finish() &&;

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string GraphId(absl::string_view bytes);

}  // namespace kiln

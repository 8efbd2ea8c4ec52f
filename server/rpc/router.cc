#include "server/rpc/router.h"

#include "absl/strings/str_cat.h"

namespace kiln {

void Router::Add(absl::string_view name, Rpc rpc) {
  services_.emplace(name.substr(0, name.find('/')));
  rpcs_[absl::StrCat("/", name)] = std::move(rpc);
}

const Rpc* Router::Find(const std::string& path) const {
  const auto found = rpcs_.find(path);
  return found != rpcs_.end() ? &found->second : nullptr;
}

}  // namespace kiln

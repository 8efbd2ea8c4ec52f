#include "compiler/ops/attr_reader.h"

#include <string_view>

#include "base/status.h"

namespace kiln {

const Attr& AttrReader::FindAttr(absl::string_view name) const {
  const auto it = op_.attrs.find(std::string_view(name.data(), name.size()));
  KILN_CHECK(it != op_.attrs.end());
  return it->second;
}

bool AttrReader::HasAttr(absl::string_view name) const {
  return op_.attrs.contains(std::string_view(name.data(), name.size()));
}

}  // namespace kiln

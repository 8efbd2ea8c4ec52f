#include "compiler/graph/attr.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace kiln {

bool PartialShape::Admits(DimSpan actual) const {
  return !dims || std::ranges::equal(*dims, actual, [](int64_t declared, int64_t extent) {
    return declared < 0 || declared == extent;
  });
}

std::string Print(const PartialShape& shape) {
  if (!shape.dims) return "[...]";
  const auto extent = [](std::string* out, int64_t value) {
    absl::StrAppend(out, value < 0 ? "?" : absl::StrCat(value));
  };
  return absl::StrCat("[", absl::StrJoin(*shape.dims, ",", extent), "]");
}

}  // namespace kiln

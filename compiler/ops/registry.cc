#include "compiler/ops/registry.h"

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "compiler/ops/families.h"

namespace kiln {
namespace {

struct Registry {
  Registry() {
    for (const OpFamily& family : kOpFamilies) {
      for (const OpDef& def : family.table()) {
        KILN_CHECK(positions.emplace(def.name, ops.size()).second);
        ops.push_back({&def, family.title, ParseSignature(def)});
      }
    }
  }

  std::vector<OpInfo> ops;
  absl::flat_hash_map<absl::string_view, size_t> positions;
};

const Registry& TheRegistry() {
  static const auto* const kRegistry = new Registry;
  return *kRegistry;
}

}  // namespace

absl::Span<const OpInfo> AllOps() { return TheRegistry().ops; }

const OpInfo* FindOp(absl::string_view name) {
  const Registry& registry = TheRegistry();
  const auto it = registry.positions.find(name);
  return it == registry.positions.end() ? nullptr : &registry.ops[it->second];
}

}  // namespace kiln

#include "compiler/ops/registry.h"

#include <deque>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ops/complex_value.h"
#include "compiler/ops/families.h"

namespace kiln {
namespace {

// A row that is written for complex numbers goes before one that takes them only as `any` dtype.
constexpr int kHostPrecedence = 2;
int PrecedenceOf(const OpDef& def) {
  if (def.body.host != nullptr) return kHostPrecedence;
  return IsWrittenForPairs(def) ? 1 : 0;
}

struct Registry {
  Registry() {
    for (const OpFamily& family : kOpFamilies) {
      for (const OpDef& def : family.table())
        ops.push_back({&def, family.title, ParseSignature(def).value()});
    }
    // Each row goes before those of its name that are already there.
    for (int precedence = 0; precedence <= kHostPrecedence; ++precedence) {
      for (OpInfo& op : std::views::reverse(ops)) {
        if (PrecedenceOf(*op.def) == precedence)
          op.alternative = std::exchange(by_name[op.def->name], &op);
      }
    }
  }

  std::vector<OpInfo> ops;
  std::deque<OpInfo> added;
  absl::flat_hash_map<absl::string_view, const OpInfo*> by_name;
};

Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

}  // namespace

absl::Span<const OpInfo> AllOps() { return TheRegistry().ops; }

const OpInfo* FindOp(absl::string_view name) {
  const Registry& registry = TheRegistry();
  const auto it = registry.by_name.find(name);
  return it == registry.by_name.end() ? nullptr : it->second;
}

void AddOp(OpInfo op) {
  Registry& registry = TheRegistry();
  const OpInfo& added = registry.added.emplace_back(std::move(op));
  registry.by_name[added.def->name] = &added;
}

}  // namespace kiln

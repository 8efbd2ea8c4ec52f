#include "compiler/partition/pins.h"

#include <fnmatch.h>

#include <string>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace kiln {
namespace {

constexpr double kMaxMatchingSteps = 1e10;

// Disjoint sets of names. The first are the graph's nodes; a group may also be named after none.
class Colocation {
 public:
  explicit Colocation(const OpGraph& graph) : graph_(graph) {
    for (OpId id = 0; id < graph.size(); ++id) Add(graph.node(id).name);
    for (OpId id = 0; id < graph.size(); ++id) {
      const AttrMap& attrs = graph.node(id).attrs;
      const auto it = attrs.find("_class");
      if (it == attrs.end()) continue;
      if (const auto* classes = std::get_if<std::vector<std::string>>(&it->second)) {
        for (absl::string_view name : *classes) {
          if (absl::ConsumePrefix(&name, "loc:@")) Merge(id, MemberNamed(name));
        }
      }
    }
  }

  int size() const { return static_cast<int>(parents_.size()); }
  absl::string_view NameOf(int group) const { return names_[group]; }

  int GroupOf(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

 private:
  int Add(absl::string_view name) {
    parents_.push_back(size());
    names_.push_back(name);
    return size() - 1;
  }

  int MemberNamed(absl::string_view name) {
    if (const absl::StatusOr<OpId> node = graph_.FindNode(name); node.ok()) return *node;
    const auto [it, is_new] = nodeless_.try_emplace(name, size());
    return is_new ? Add(name) : it->second;
  }

  void Merge(int member, int leader) {
    const int group = GroupOf(leader);
    parents_[GroupOf(member)] = group;
  }

  const OpGraph& graph_;
  std::vector<int> parents_;
  std::vector<absl::string_view> names_;
  absl::flat_hash_map<absl::string_view, int> nodeless_;
};

class PinResolver {
 public:
  PinResolver(const OpGraph& graph, absl::Span<const DeviceName> devices)
      : graph_(graph), devices_(devices), colocation_(graph), last_pins_(colocation_.size()) {
    for (OpId id = 0; id < graph.size(); ++id) pins_.group.push_back(colocation_.GroupOf(id));
    pins_.allowed.assign(colocation_.size(), AllDevices(devices.size()));
  }

  absl::StatusOr<Pins> Resolve(absl::Span<const PlacementRule> rules, bool soft) && {
    KILN_ASSIGN_OR_RETURN(const std::vector<const PlacementRule*> ruling, MatchRules(rules));
    // Rules go first, so that it is the graph's pins that give way when placement is soft.
    for (OpId id = 0; id < graph_.size(); ++id) {
      if (ruling[id] == nullptr) continue;
      KILN_RETURN_IF_ERROR(Blame(graph_.node(id), Apply({id, ruling[id]->device}, /*soft=*/false)));
    }
    for (OpId id = 0; id < graph_.size(); ++id) {
      const OpNode& node = graph_.node(id);
      if (ruling[id] != nullptr || node.device.empty()) continue;
      if (absl::Status pinned = Apply({id, node.device}, soft); !pinned.ok()) {
        return Blame(node, pinned);
      }
    }
    return std::move(pins_);
  }

 private:
  struct Pin {
    OpId node;
    absl::string_view device;
  };

  // At worst. After a star, the rest of a pattern is tried at each byte of a name.
  double MatchingSteps(absl::Span<const PlacementRule> rules) const {
    double name_bytes = 0;
    for (OpId id = 0; id < graph_.size() && !rules.empty(); ++id) {
      name_bytes += static_cast<double>(graph_.node(id).name.size());
    }
    double steps = 0;
    for (const PlacementRule& rule : rules) {
      const size_t star = std::min(rule.pattern.find('*'), rule.pattern.size());
      steps += graph_.size() + static_cast<double>(rule.pattern.size() - star) * name_bytes;
    }
    return steps;
  }

  // For each node, the last rule that matches it, or null.
  absl::StatusOr<std::vector<const PlacementRule*>> MatchRules(
      absl::Span<const PlacementRule> rules) const {
    if (rules.size() > kMaxPlacementRules) {
      return Invalid("expected at most %d placements, got %d", kMaxPlacementRules, rules.size());
    }
    if (MatchingSteps(rules) > kMaxMatchingSteps) {
      return Invalid("the placement patterns are too many or too long for the graph's names");
    }
    std::vector<const PlacementRule*> ruling(graph_.size());
    for (const PlacementRule& rule : rules) {
      bool matched = false;
      for (OpId id = 0; id < graph_.size(); ++id) {
        if (fnmatch(rule.pattern.c_str(), graph_.node(id).name.c_str(), 0) != 0) continue;
        ruling[id] = &rule;
        matched = true;
      }
      if (!matched) {
        return Invalid("the placement pattern \"%s\" matches no node", absl::CEscape(rule.pattern));
      }
    }
    return ruling;
  }

  absl::Status Apply(Pin pin, bool soft) {
    KILN_ASSIGN_OR_RETURN(const DeviceSet matches, Match(pin.device));
    const int group = pins_.group[pin.node];
    DeviceSet& allowed = pins_.allowed[group];
    if ((allowed & matches) == 0) {
      if (soft) return absl::OkStatus();
      return matches == 0 ? MissingDevice(pin) : Contradiction(pin, group);
    }
    if ((allowed & matches) != allowed) last_pins_[group] = pin;
    allowed &= matches;
    return absl::OkStatus();
  }

  absl::StatusOr<DeviceSet> Match(absl::string_view device) {
    if (const auto it = matches_.find(device); it != matches_.end()) return it->second;
    KILN_ASSIGN_OR_RETURN(const DeviceSet matches, MatchDevices(device, devices_));
    return matches_[device] = matches;
  }

  absl::Status MissingDevice(Pin pin) const {
    const auto name = [](std::string* out, const DeviceName& device) { *out += Print(device); };
    return Invalid("it is pinned to \"%s\", but the devices are %s", absl::CEscape(pin.device),
                   absl::StrJoin(devices_, ", ", name));
  }

  absl::Status Contradiction(Pin pin, int group) const {
    const Pin other = last_pins_[group];
    return Invalid(
        "it is pinned to \"%s\", but its colocation group \"%s\" also holds node \"%s\", which is "
        "pinned to \"%s\"",
        absl::CEscape(pin.device), absl::CEscape(colocation_.NameOf(group)),
        absl::CEscape(graph_.node(other.node).name), absl::CEscape(other.device));
  }

  const OpGraph& graph_;
  absl::Span<const DeviceName> devices_;
  Colocation colocation_;
  Pins pins_;
  std::vector<Pin> last_pins_;  // By group: the last pin that narrowed it.
  absl::flat_hash_map<absl::string_view, DeviceSet> matches_;
};

}  // namespace

absl::StatusOr<Pins> ResolvePins(const OpGraph& graph, absl::Span<const DeviceName> devices,
                                 absl::Span<const PlacementRule> rules, bool soft) {
  return PinResolver(graph, devices).Resolve(rules, soft);
}

}  // namespace kiln

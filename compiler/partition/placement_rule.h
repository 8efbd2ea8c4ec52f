#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln {

// Pins nodes by name, in place of the device that the graph gives them.
struct PlacementRule {
  std::string pattern;  // A shell glob over whole node names, whose `*` also matches `/`.
  std::string device;   // "Device1", or one of TensorFlow's partial names.

  bool operator==(const PlacementRule&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const PlacementRule& rule) {
    return H::combine(std::move(state), rule.pattern, rule.device);
  }
};

// Reads "encoder/*=Device0".
absl::StatusOr<PlacementRule> ParsePlacementRule(absl::string_view text);

}  // namespace kiln

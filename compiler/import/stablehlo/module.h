// A StableHLO module as it was written, with its names resolved. It points into the text.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "compiler/graph/attr.h"
#include "compiler/import/stablehlo/cursor.h"

namespace kiln::hlo {

struct Leaf {
  DType dtype = DType::kInvalid;
  PartialShape shape;
};

// A tensor has one leaf, a token none, and a tuple those of its parts.
struct Type {
  std::vector<Leaf> leaves;
  std::vector<size_t> part_sizes;  // In leaves.
};

// Each value is its text, which is read by whoever knows what it means.
using Attributes = std::map<absl::string_view, absl::string_view>;

using ValueId = int;  // They rise through the text.
using ValueIds = std::vector<ValueId>;

struct Operation;

struct Region {
  ValueIds args;
  std::vector<Attributes> arg_attributes;
  std::vector<Operation> operations;
};

struct Operation {
  absl::string_view name;  // "stablehlo.add"
  std::string where;
  ValueIds operands;
  ValueIds results;
  ValueIds captures;  // What its regions use from outside, in order.
  Attributes attributes;
  std::vector<absl::string_view> unnamed;  // The attributes that the short syntax gives no name.
  std::vector<Region> regions;
};

struct Module {
  std::vector<Type> types;  // By value.
  std::map<absl::string_view, Operation> functions;
  Attributes meshes;
  Attributes resources;  // The bytes of constants that stand at the text's end.
};

// Without the dialect, if that is func, StableHLO or one of its kin.
absl::string_view BareName(const Operation& op);

// Both the short and the generic syntax. Errors are left in `source`.
Module ParseModule(Source& source);

}  // namespace kiln::hlo

// The values of an op's attributes.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "base/dtype.h"
#include "base/shape.h"
#include "base/tensor.h"

namespace kiln {

// A shape as a graph declares it: the rank may be unknown, and an unknown extent is -1.
struct PartialShape {
  std::optional<Dims> dims;

  bool Admits(DimSpan actual) const;
};

std::string Print(const PartialShape& shape);  // "[?,224,3]", or "[...]" for unknown rank.

// A list with no elements, whose kind the wire format does not record.
struct EmptyList {};

// A value that could not be read, such as a complex tensor. The status is reported only if a run
// needs the node.
struct UnreadableAttr {
  absl::Status status;
};

struct Function;
struct FunctionAttrs;

// Names a function of the graph's library, or holds one that the compiler has made.
struct FunctionRef {
  std::string name;
  std::shared_ptr<const FunctionAttrs> attrs;  // For its placeholders; may be null.
  std::shared_ptr<const Function> made;
};

// Inside a function: the value of the caller's attribute of this name.
struct AttrPlaceholder {
  std::string name;
};

using Attr = std::variant<bool, int64_t, float, std::string, DType, PartialShape, Tensor,  //
                          EmptyList, std::vector<bool>, std::vector<int64_t>, std::vector<float>,
                          std::vector<std::string>, std::vector<DType>, std::vector<PartialShape>,
                          FunctionRef, std::vector<FunctionRef>, AttrPlaceholder, UnreadableAttr>;

using AttrMap = std::map<std::string, Attr, std::less<>>;

struct FunctionAttrs {
  AttrMap values;
};

}  // namespace kiln

#pragma once

#include <memory>
#include <string>

namespace kiln {

// What an element of a resource or variant tensor refers to: a variable, a table, a list. A
// resource is shared and guards its own state. A variant is a value, and never changes.
class Object : public std::enable_shared_from_this<Object> {
 public:
  virtual ~Object() = default;
  // For messages: "variable w", "list".
  virtual std::string Describe() const = 0;
};

}  // namespace kiln

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "compiler/ops/bound_op.h"

namespace kiln {

// Reads the attributes that an op's signature declares.
class AttrReader {
 public:
  explicit AttrReader(const BoundOp& op) : op_(op) {}

  bool Bool(absl::string_view name) const { return Get<bool>(name); }
  int64_t Int(absl::string_view name) const { return Get<int64_t>(name); }
  float Float(absl::string_view name) const { return Get<float>(name); }
  const std::string& String(absl::string_view name) const { return Get<std::string>(name); }
  DType Type(absl::string_view name) const { return Get<DType>(name); }
  DimSpan Ints(absl::string_view name) const { return Get<std::vector<int64_t>>(name); }
  template <typename T>
  const T& Get(absl::string_view name) const {
    return std::get<T>(FindAttr(name));
  }
  // Whether the signature declares it: for code that serves several versions of an op.
  bool HasAttr(absl::string_view name) const;

  int num_outputs() const { return static_cast<int>(op_.outputs.size()); }
  DType OutputType(int index) const { return op_.outputs[index].dtype; }
  const BoundOp& bound() const { return op_; }

 private:
  const Attr& FindAttr(absl::string_view name) const;

  const BoundOp& op_;
};

}  // namespace kiln

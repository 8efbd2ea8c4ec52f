#include "compiler/import/attr_value.h"

#include <string>
#include <utility>
#include <vector>

#include "base/status.h"

namespace kiln {
namespace {

template <typename T>
Attr OrUnreadable(absl::StatusOr<T> value) {
  if (!value.ok()) return UnreadableAttr{value.status()};
  return *std::move(value);
}

template <typename T, typename List, typename Import>
Attr ImportEach(const List& list, Import import_one) {
  std::vector<T> values;
  for (const auto& element : list) {
    absl::StatusOr<T> value = import_one(element);
    if (!value.ok()) return UnreadableAttr{value.status()};
    values.push_back(*std::move(value));
  }
  return values;
}

Attr Unsupported(const char* what) {
  return UnreadableAttr{absl::UnimplementedError(absl::StrFormat("%s are not supported", what))};
}

FunctionRef ImportFunctionRef(proto::NameAttrList& function, TensorDecoder& tensors) {
  auto attrs = std::make_shared<FunctionAttrs>();
  for (auto& [name, value] : *function.mutable_attr()) {
    attrs->values.emplace(name, ImportAttr(std::move(value), tensors));
  }
  return {function.name(), std::move(attrs)};
}

Attr ImportList(proto::AttrValue::ListValue& list, TensorDecoder& tensors) {
  if (!list.s().empty()) return std::vector<std::string>(list.s().begin(), list.s().end());
  if (!list.i().empty()) return std::vector<int64_t>(list.i().begin(), list.i().end());
  if (!list.f().empty()) return std::vector<float>(list.f().begin(), list.f().end());
  if (!list.b().empty()) return std::vector<bool>(list.b().begin(), list.b().end());
  if (!list.type().empty()) return ImportEach<DType>(list.type(), DecodeDType);
  if (!list.shape().empty()) return ImportEach<PartialShape>(list.shape(), ImportShape);
  if (!list.tensor().empty()) return Unsupported("lists of tensors");
  if (list.func().empty()) return EmptyList{};
  std::vector<FunctionRef> functions;
  for (auto& function : *list.mutable_func())
    functions.push_back(ImportFunctionRef(function, tensors));
  return functions;
}

}  // namespace

absl::StatusOr<PartialShape> ImportShape(const proto::TensorShapeProto& shape) {
  if (shape.unknown_rank()) return PartialShape{};
  if (shape.dim_size() > kMaxRank) {
    return Invalid("rank %d is over the limit of %d", shape.dim_size(), kMaxRank);
  }
  Dims dims;
  for (const auto& dim : shape.dim()) {
    if (dim.size() < -1) return Invalid("expected extents of -1 or more, got %d", dim.size());
    dims.push_back(dim.size());
  }
  return PartialShape{std::move(dims)};
}

Attr ImportAttr(proto::AttrValue&& value, TensorDecoder& tensors) {
  switch (value.value_case()) {
    case proto::AttrValue::kS:
      return std::move(*value.mutable_s());
    case proto::AttrValue::kI:
      return value.i();
    case proto::AttrValue::kF:
      return value.f();
    case proto::AttrValue::kB:
      return value.b();
    case proto::AttrValue::kType:
      return OrUnreadable(DecodeDType(value.type()));
    case proto::AttrValue::kShape:
      return OrUnreadable(ImportShape(value.shape()));
    case proto::AttrValue::kTensor:
      return OrUnreadable(tensors.Decode(std::move(*value.mutable_tensor())));
    case proto::AttrValue::kList:
      return ImportList(*value.mutable_list(), tensors);
    case proto::AttrValue::kFunc:
      return ImportFunctionRef(*value.mutable_func(), tensors);
    case proto::AttrValue::kPlaceholder:
      return AttrPlaceholder{value.placeholder()};
    case proto::AttrValue::VALUE_NOT_SET:
      break;
  }
  return EmptyList{};  // The earliest producers wrote an empty list as no value at all.
}

}  // namespace kiln

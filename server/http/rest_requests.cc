#include "server/http/rest_requests.h"

#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/element.h"
#include "base/limits.h"
#include "base/status.h"
#include "proto/example.pb.h"

namespace kiln {
namespace {

using nlohmann::json;

std::string Describe(const json& value) {
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  return value.is_string() ? "a string" : value.dump();
}

absl::Status Expected(absl::string_view what, const json& value) {
  return Invalid("expected %s, got %s", what, Describe(value));
}

bool IsBase64(const json& value) {
  return value.is_object() && value.size() == 1 && value.contains("b64") &&
         value["b64"].is_string();
}

bool IsText(const json& value) { return value.is_string() || IsBase64(value); }

absl::StatusOr<std::string> TextOf(const json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!IsBase64(value)) return Expected("a string", value);
  const auto& encoded = value["b64"].get_ref<const std::string&>();
  std::string bytes;
  if (absl::Base64Unescape(encoded, &bytes) || absl::WebSafeBase64Unescape(encoded, &bytes)) {
    return bytes;
  }
  return Invalid("Unable to base64 decode a value");
}

// Takes the elements of nested lists in order.
class TensorFiller {
 public:
  // The shape is that of the first of `items` and of its own first items, after `outer`.
  static absl::StatusOr<Tensor> Read(absl::Span<const json* const> items, const Dims& outer,
                                     DType dtype) {
    if (!IsSupported(dtype) || IsHalf(dtype) || IsComplex(dtype)) {
      return absl::UnimplementedError(
          absl::StrCat("Conversion of JSON Value to ", Name(dtype), " is not supported"));
    }
    TensorType type{dtype, outer};
    for (const json* list = items[0]; list->is_array(); list = &list->front()) {
      type.dims.push_back(std::ssize(*list));
      if (list->empty()) break;
    }
    if (type.rank() > LimitOf(Limit::kRank)) {
      return OverLimit(Limit::kRank, absl::StrCat("rank ", type.rank()));
    }
    // First, since a few ragged lists could ask for any amount of memory.
    const DimSpan inner = DimSpan(type.dims).subspan(outer.size());
    for (const json* item : items) KILN_RETURN_IF_ERROR(CheckShape(*item, inner));
    TensorFiller filler;
    KILN_ASSIGN_OR_RETURN(filler.tensor_, Tensor::Allocate(type));
    for (const json* item : items) KILN_RETURN_IF_ERROR(filler.Add(*item));
    if (dtype != DType::kString) return std::move(filler.tensor_);
    return Tensor::FromStrings(type.dims, std::move(filler.strings_));
  }

 private:
  static absl::Status CheckShape(const json& value, DimSpan dims) {
    if (dims.empty()) {
      return value.is_array() ? Expected("lists that are not ragged, and so a value", value)
                              : absl::OkStatus();
    }
    if (!value.is_array() || std::ssize(value) != dims[0]) {
      return Invalid("expected lists that are not ragged, and so a list of %d, got %s", dims[0],
                     value.is_array() ? absl::StrCat("one of ", value.size()) : Describe(value));
    }
    for (const json& item : value) KILN_RETURN_IF_ERROR(CheckShape(item, dims.subspan(1)));
    return absl::OkStatus();
  }

  absl::Status Add(const json& value) {
    const DType dtype = tensor_.dtype();
    if (value.is_array()) {
      for (const json& item : value) KILN_RETURN_IF_ERROR(Add(item));
    } else if (IsFloat(dtype) && value.is_number()) {
      StoreDouble(dtype, tensor_.mutable_data(), next_++, value.get<double>());
    } else if (IsInteger(dtype) && value.is_number_integer()) {
      return AddInteger(value);
    } else if (dtype == DType::kBool && value.is_boolean()) {
      StoreInt(dtype, tensor_.mutable_data(), next_++, value.get<bool>() ? 1 : 0);
    } else if (dtype == DType::kString) {
      KILN_ASSIGN_OR_RETURN(strings_.emplace_back(), TextOf(value));
    } else {
      return Expected(Name(dtype), value);
    }
    return absl::OkStatus();
  }

  // Only a number past the range of int64 is held as unsigned.
  absl::Status AddInteger(const json& value) {
    const DType dtype = tensor_.dtype();
    const auto bits = value.get<int64_t>();
    StoreInt(dtype, tensor_.mutable_data(), next_, bits);
    const bool fits = value.is_number_unsigned()
                          ? dtype == DType::kU64
                          : tensor_.IntAt(next_) == bits && (bits >= 0 || IsSigned(dtype));
    ++next_;
    return fits ? absl::OkStatus() : Expected(Name(dtype), value);
  }

  Tensor tensor_;
  int64_t next_ = 0;
  std::vector<std::string> strings_;
};

bool IsNamed(const json& value) { return value.is_object() && !IsBase64(value); }

absl::StatusOr<std::string> OnlyInput(const ModelSignature& signature) {
  if (signature.inputs.size() == 1) return signature.inputs.begin()->first;
  return Invalid("expected an object with a key for each of the model's %d inputs",
                 signature.inputs.size());
}

// The values of each input.
using Items = std::map<std::string, std::vector<const json*>>;

absl::StatusOr<Items> GatherRows(const json& instances, const ModelSignature& signature) {
  if (!instances.is_array() || instances.empty()) {
    return Invalid("expected \"instances\" to be a list of one or more");
  }
  Items items;
  if (!IsNamed(instances[0])) {
    KILN_ASSIGN_OR_RETURN(const std::string key, OnlyInput(signature));
    for (const json& instance : instances) items[key].push_back(&instance);
    return items;
  }
  for (size_t row = 0; row < instances.size(); ++row) {
    const json& instance = instances[row];
    if (!IsNamed(instance) || instance.size() != instances[0].size()) {
      return Invalid("expected instance %d to be an object with the keys of the first", row);
    }
    for (const auto& [key, value] : instance.get_ref<const json::object_t&>()) {
      if (!signature.inputs.contains(key)) return Invalid("the model has no input %s", key);
      if (items[key].size() != row) return Invalid("only some instances have the input %s", key);
      items[key].push_back(&value);
    }
  }
  return items;
}

absl::StatusOr<Items> GatherColumns(const json& inputs, const ModelSignature& signature) {
  Items items;
  if (!IsNamed(inputs)) {
    KILN_ASSIGN_OR_RETURN(const std::string key, OnlyInput(signature));
    items[key] = {&inputs};
    return items;
  }
  for (const auto& [key, declared] : signature.inputs) {
    if (inputs.contains(key)) items[key] = {&inputs[key]};
  }
  return items;
}

absl::Status AddToFeature(const json& value, proto::Feature& feature) {
  const proto::Feature::KindCase kind = feature.kind_case();
  if (IsText(value)) {
    KILN_ASSIGN_OR_RETURN(*feature.mutable_bytes_list()->add_value(), TextOf(value));
  } else if (value.is_number_float()) {
    feature.mutable_float_list()->add_value(value.get<float>());
  } else if (value.is_boolean()) {
    feature.mutable_int64_list()->add_value(value.get<bool>() ? 1 : 0);
  } else if (value.is_number_integer() && !value.is_number_unsigned()) {
    feature.mutable_int64_list()->add_value(value.get<int64_t>());
  } else {
    return Expected("a string, a float, an int64 or a list of one of those", value);
  }
  if (kind == proto::Feature::KIND_NOT_SET || kind == feature.kind_case()) return absl::OkStatus();
  return Invalid("its values are of several kinds; 1 is an integer, and 1.0 a float");
}

absl::StatusOr<std::string> SerializeExample(const json& features) {
  if (!features.is_object()) return Expected("an example to be an object", features);
  proto::Example example;
  for (const auto& [name, values] : features.get_ref<const json::object_t&>()) {
    proto::Feature feature;
    const auto* list = values.get_ptr<const json::array_t*>();
    for (const json& value : list != nullptr ? absl::MakeSpan(*list) : absl::MakeSpan(&values, 1)) {
      const absl::Status added = AddToFeature(value, feature);
      if (!added.ok()) return Annotate(added, "feature " + name);
    }
    proto::FeatureMap::Entry& entry = *example.mutable_features()->add_entry();
    entry.set_key(name);
    entry.set_value(feature.SerializeAsString());
  }
  return example.SerializeAsString();
}

}  // namespace

absl::StatusOr<std::string> ReadSignatureName(const json& body) {
  if (!body.is_object()) return Expected("the body to be an object", body);
  const auto name = body.find("signature_name");
  if (name == body.end()) return "";
  if (!name->is_string()) return Expected("\"signature_name\" to be a string", *name);
  return name->get<std::string>();
}

absl::StatusOr<PredictBody> ReadPredictBody(const json& body, const ModelSignature& signature) {
  const bool has_rows = body.contains("instances");
  if (has_rows == body.contains("inputs")) {
    return Invalid("expected exactly one of \"instances\" and \"inputs\"");
  }
  KILN_ASSIGN_OR_RETURN(const Items items, has_rows ? GatherRows(body["instances"], signature)
                                                    : GatherColumns(body["inputs"], signature));
  PredictBody read{has_rows ? JsonLayout::kRows : JsonLayout::kColumns};
  for (const auto& [key, values] : items) {
    absl::StatusOr<Tensor> tensor = TensorFiller::Read(
        values, has_rows ? Dims{std::ssize(values)} : Dims(), signature.inputs.at(key).dtype);
    if (!tensor.ok()) return Annotate(tensor.status(), "input " + key);
    read.inputs[key] = *std::move(tensor);
  }
  return read;
}

absl::Status ReadExamples(const json& body, serving::Input& input) {
  const auto examples = body.find("examples");
  if (examples == body.end() || !examples->is_array()) {
    return Invalid("expected \"examples\", with a list of objects");
  }
  serving::Input::Examples& list = *input.mutable_example_list_with_context();
  if (body.contains("context")) {
    KILN_ASSIGN_OR_RETURN(*list.mutable_context(), SerializeExample(body["context"]));
  }
  for (const json& example : *examples) {
    KILN_ASSIGN_OR_RETURN(*list.add_examples(), SerializeExample(example));
  }
  return absl::OkStatus();
}

}  // namespace kiln

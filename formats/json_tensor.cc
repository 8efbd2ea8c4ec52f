#include "formats/json_tensor.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/element.h"
#include "base/status.h"

namespace kiln {
namespace {

using Json = nlohmann::json;

// Flattens nested lists as they are parsed, and learns their shape.
class Flattener final : public Json::json_sax_t {
 public:
  bool null() override { return Fail(Invalid("expected a number, bool or string, got null")); }
  bool boolean(bool value) override { return Leaf(value); }
  bool number_integer(int64_t value) override { return Leaf(value); }
  bool number_unsigned(uint64_t value) override { return Leaf(value); }
  bool number_float(double value, const std::string&) override { return Leaf(value); }
  bool string(std::string& value) override { return Leaf(std::move(value)); }
  bool binary(Json::binary_t&) override { return false; }

  bool start_object(size_t) override { return Fail(Invalid("expected a list, got an object")); }
  bool key(std::string&) override { return false; }
  bool end_object() override { return false; }

  bool start_array(size_t) override {
    if (open_.size() == kMaxRank) return Fail(Invalid("lists nest deeper than %d", kMaxRank));
    if (open_.size() == dims.size()) {
      if (rank_known_) return Fail(Invalid("the lists are ragged: expected a value, got a list"));
      dims.push_back(-1);
    }
    if (!open_.empty()) ++open_.back();
    open_.push_back(0);
    return true;
  }

  bool end_array() override {
    const int64_t length = open_.back();
    open_.pop_back();
    rank_known_ = true;
    int64_t& extent = dims[open_.size()];
    if (extent < 0) extent = length;
    return extent == length ||
           Fail(Invalid("the lists are ragged: expected %d items, got %d", extent, length));
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    const absl::string_view what = error.what();  // Starts with "[json.exception.ID] ".
    return Fail(Invalid("not JSON: %s", what.substr(what.find(' ') + 1, 300)));
  }

  Dims dims;
  std::vector<Json> values;
  absl::Status status;

 private:
  bool Leaf(Json value) {
    if (open_.size() != dims.size()) {
      return Fail(Invalid("the lists are ragged: expected a list, got a value"));
    }
    rank_known_ = true;
    if (!open_.empty()) ++open_.back();
    values.push_back(std::move(value));
    return true;
  }

  bool Fail(absl::Status error) {
    status = std::move(error);
    return false;
  }

  Dims open_;  // The items so far in each unfinished list.
  bool rank_known_ = false;
};

DType NaturalType(const std::vector<Json>& values) {
  if (values.empty() || std::ranges::any_of(values, &Json::is_number_float)) return DType::kF64;
  if (values.front().is_string()) return DType::kString;
  return values.front().is_boolean() ? DType::kBool : DType::kI64;
}

std::optional<double> AsFloat(const Json& value) {
  if (value.is_number()) return value.get<double>();
  double number = 0;
  if (value.is_string() && absl::SimpleAtod(value.get<std::string>(), &number) &&
      std::ranges::none_of(value.get<std::string>(), absl::ascii_isdigit)) {
    return number;
  }
  return std::nullopt;
}

// Both return whether the element now holds `value`.
bool StoreFloat(const Json& value, Tensor& tensor, int64_t index) {
  const std::optional<double> number = AsFloat(value);
  if (!number) return false;
  StoreDouble(tensor.dtype(), tensor.mutable_data(), index, *number);
  return std::isfinite(tensor.DoubleAt(index)) == std::isfinite(*number);
}

bool StoreInteger(const Json& value, Tensor& tensor, int64_t index) {
  constexpr double kLargestExactDouble = 0x1p53;
  if (value.is_string() || (value.is_boolean() && tensor.dtype() != DType::kBool)) return false;
  const double number = value.is_boolean() ? value.get<bool>() : value.get<double>();
  if (value.is_number_float() &&
      (number != std::trunc(number) || std::abs(number) > kLargestExactDouble)) {
    return false;
  }
  const auto bits = value.is_boolean() ? int64_t{value.get<bool>()} : value.get<int64_t>();
  StoreInt(tensor.dtype(), tensor.mutable_data(), index, bits);
  // int64 and uint64 hold any bits, and differ only in the sign that they give them.
  return tensor.IntAt(index) == bits && (tensor.DoubleAt(index) < 0) == (number < 0);
}

absl::Status Misfit(const std::vector<Json>& values, size_t index, DType dtype) {
  return Invalid("expected %s values, got %s at element %d", Name(dtype),
                 values[index].dump(-1, ' ', /*ensure_ascii=*/true).substr(0, 100), index);
}

absl::StatusOr<Tensor> ToStrings(const std::vector<Json>& values, Dims dims) {
  std::vector<std::string> strings;
  for (const Json& value : values) {
    if (!value.is_string()) return Misfit(values, strings.size(), DType::kString);
    strings.push_back(value.get<std::string>());
  }
  return Tensor::FromStrings(std::move(dims), std::move(strings));
}

}  // namespace

absl::StatusOr<Tensor> ParseJsonTensor(absl::string_view text, std::optional<DType> dtype) {
  Flattener flat;
  if (!Json::sax_parse(text.begin(), text.end(), &flat)) return flat.status;
  const TensorType type{dtype ? *dtype : NaturalType(flat.values), flat.dims};
  if (type.dtype == DType::kString) return ToStrings(flat.values, type.dims);
  KILN_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  const auto store = IsFloat(type.dtype) || IsComplex(type.dtype) ? StoreFloat : StoreInteger;
  for (int64_t i = 0; i < flat.values.size(); ++i) {
    if (!store(flat.values[i], tensor, i)) return Misfit(flat.values, i, type.dtype);
  }
  return tensor;
}

}  // namespace kiln

#include "compiler/import/stablehlo/literals.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/complex.h"
#include "base/element.h"
#include "base/footprint.h"
#include "base/limits.h"
#include "base/status.h"

namespace kiln::hlo {
namespace {

constexpr int64_t kMostInts = 2 * kMaxRank;

constexpr std::pair<absl::string_view, DType> kElementTypes[] = {
    {"i1", DType::kBool},          {"i8", DType::kI8},
    {"i16", DType::kI16},          {"i32", DType::kI32},
    {"i64", DType::kI64},          {"si8", DType::kI8},
    {"si16", DType::kI16},         {"si32", DType::kI32},
    {"si64", DType::kI64},         {"ui8", DType::kU8},
    {"ui16", DType::kU16},         {"ui32", DType::kU32},
    {"ui64", DType::kU64},         {"f16", DType::kF16},
    {"bf16", DType::kBF16},        {"f32", DType::kF32},
    {"f64", DType::kF64},          {"index", DType::kI64},
    {"complex<f32>", DType::kC64}, {"complex<f64>", DType::kC128}};

// `4x?xf32`, and perhaps an encoding, which changes no value.
Leaf ReadTensorType(Cursor& text) {
  Leaf leaf;
  leaf.shape.dims.emplace();
  while (absl::ascii_isdigit(text.Peek()) || text.Peek() == '?' || text.Peek() == '*') {
    if (text.Try("*"))
      leaf.shape.dims.reset();
    else if (leaf.shape.dims)
      leaf.shape.dims->push_back(text.Try("?") ? -1 : text.Integer());
    if (!text.TryPrefix("x")) text.Expected("\"x\"");
    if (leaf.shape.dims && std::ssize(*leaf.shape.dims) > LimitOf(Limit::kRank))
      text.Fail(OverLimit(Limit::kRank, "the rank"));
  }
  Dims known = leaf.shape.dims.value_or(Dims());
  std::ranges::replace(known, -1, 1);
  text.Fail(ValidateDims(known));
  const absl::string_view element = text.ItemsUntil(",");
  const auto* row =
      std::ranges::find(kElementTypes, element, [](const auto& entry) { return entry.first; });
  if (text.Try(",")) text.ItemsUntil("");
  text.Expect(">");
  if (row == std::end(kElementTypes)) {
    text.source().Fail(
        element.data(),
        absl::UnimplementedError("the element type " + Excerpt(element) + " is not supported"));
  }
  return text.source().ok() ? Leaf{row->second, leaf.shape} : Leaf{DType::kF32};
}

Type ReadNestedType(Cursor& text, int64_t depth) {
  Type type;
  if (depth > LimitOf(Limit::kNesting))
    text.Fail(OverLimit(Limit::kNesting, "the nesting of tuples"));
  if (text.Try("tensor<")) {
    type.leaves = {ReadTensorType(text)};
  } else if (text.Try("tuple<")) {
    text.List(">", [&] {
      const Type part = ReadNestedType(text, depth + 1);
      type.leaves.insert(type.leaves.end(), part.leaves.begin(), part.leaves.end());
      type.part_sizes.push_back(part.leaves.size());
    });
  } else if (!text.Try("!stablehlo.token") && !text.Try("!mhlo.token")) {
    text.Expected("the type of a tensor, a tuple or a token");
  }
  return type;
}

// A float in hexadecimal gives its bits. An integer may be written as signed or as unsigned.
bool StoreNumber(absl::string_view number, DType dtype, std::byte* data, int64_t index) {
  if (dtype == DType::kBool && (number == "true" || number == "false"))
    number = number == "true" ? "1" : "0";
  if (IsFloat(dtype) && !absl::StartsWith(number, "0x")) {
    double value = 0;
    if (!absl::SimpleAtod(number, &value)) return false;
    StoreDouble(dtype, data, index, value);
    return true;
  }
  const bool is_negative = absl::ConsumePrefix(&number, "-");
  const int base = absl::ConsumePrefix(&number, "0x") ? 16 : 10;
  uint64_t value = 0;
  const char* end = number.data() + number.size();
  const auto [stop, error] = std::from_chars(number.data(), end, value, base);
  const uint64_t most = dtype == DType::kBool ? 1 : ~uint64_t{0} >> (64 - 8 * SizeOf(dtype));
  if (error != std::errc() || stop != end || value > (is_negative ? most / 2 + 1 : most))
    return false;
  StoreInt(IsFloat(dtype) ? UnsignedOfSize(SizeOf(dtype)) : dtype, data, index,
           static_cast<int64_t>(is_negative ? 0 - value : value));
  return true;
}

void ReadNumber(Cursor& text, DType dtype, std::byte* data, int64_t index) {
  const absl::string_view number = text.Number();
  if (StoreNumber(number, dtype, data, index)) return;
  text.source().Fail(number.data(),
                     Invalid("expected a value of %s, got %s", Name(dtype), Excerpt(number)));
}

// Reads the elements whose first `axis` indices are those of `next`.
void ReadLists(Cursor& text, Tensor& tensor, int axis, int64_t& next) {
  if (axis < tensor.rank()) {
    text.Expect("[");
    for (int64_t i = 0; i < tensor.dims()[axis] && text.source().ok(); ++i) {
      if (i > 0 && !text.Try(","))
        text.Expected(absl::StrCat("the elements of ", Print(tensor.type())));
      ReadLists(text, tensor, axis + 1, next);
    }
    if (!text.Try("]")) text.Expected(absl::StrCat("only the elements of ", Print(tensor.type())));
  } else if (IsComplex(tensor.dtype())) {
    const DType part = PartDType(tensor.dtype());
    for (const char* before : {"(", ","}) {
      text.Expect(before);
      ReadNumber(text, part, tensor.mutable_data(), next++);
    }
    text.Expect(")");
  } else {
    ReadNumber(text, tensor.dtype(), tensor.mutable_data(), next++);
  }
}

// Booleans take a byte or a bit each, by the age of the printer.
absl::StatusOr<Tensor> FromHex(absl::string_view hex, TensorType type, size_t skipped) {
  if (!absl::ConsumePrefix(&hex, "0x") || hex.size() % 2 != 0 || hex.size() < 2 * skipped ||
      !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
    return Invalid("expected bytes in hexadecimal, got %s", Excerpt(hex));
  }
  KILN_RETURN_IF_ERROR(CheckFootprint(std::ssize(hex) / 2));
  const std::string bytes = absl::HexStringToBytes(hex.substr(2 * skipped));
  const bool is_bool = type.dtype == DType::kBool;
  const bool is_packed = is_bool && std::ssize(bytes) == CeilDiv(type.size(), 8);
  if (!is_packed && std::ssize(bytes) == SizeOf(type.dtype)) type.dims.clear();
  if (!is_packed && std::ssize(bytes) != type.bytes()) {
    return Invalid("expected %d bytes for %s, got %d", type.bytes(), Print(type), bytes.size());
  }
  KILN_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  if (!is_bool) std::memcpy(tensor.mutable_data(), bytes.data(), bytes.size());
  for (int64_t i = 0; is_bool && i < tensor.size(); ++i) {
    StoreInt(DType::kBool, tensor.mutable_data(), i,
             is_packed ? (bytes[i / 8] >> (i % 8)) & 1 : bytes[i]);
  }
  return tensor;
}

absl::StatusOr<Tensor> ReadResource(Cursor& text, const TensorType& type,
                                    const Attributes& resources) {
  constexpr size_t kAlignmentBytes = 4;
  const absl::string_view name = text.Word();
  const auto found = resources.find(name);
  if (found != resources.end()) return FromHex(found->second, type, kAlignmentBytes);
  return Invalid(
      "the text lacks the values of this constant (%s): print the module without eliding large "
      "constants",
      Excerpt(name));
}

absl::StatusOr<Tensor> ReadDense(Cursor& text, const TensorType& type) {
  if (text.Peek() == '"') return FromHex(text.String(), type, 0);
  if (type.size() == 0) {
    if (text.Peek() != '>') text.ItemsUntil("");
    return Tensor::Allocate(type);
  }
  const bool is_list = text.Peek() == '[';
  if (is_list && type.size() > std::ssize(text.source().text()))
    return Invalid("too few elements for %s", Print(type));
  KILN_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(is_list ? type : TensorType{type.dtype}));
  int64_t next = 0;
  ReadLists(text, tensor, 0, next);
  return tensor;
}

// `[[0, 1], [2, 0]], [5, 7]`: the places of the elements that are not zero, and those elements.
absl::StatusOr<Tensor> ReadSparse(Cursor& text, const TensorType& type) {
  KILN_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  std::memset(tensor.mutable_data(), 0, tensor.bytes());
  if (text.Peek() == '>') return tensor;
  const Dims strides = RowMajorStrides(type.dims);
  std::vector<int64_t> places;
  const auto add = [&](const std::vector<int64_t>& index) {
    const auto is_inside = [](int64_t i, int64_t extent) { return i >= 0 && i < extent; };
    if (!std::ranges::equal(index, type.dims, is_inside))
      return text.Fail(Invalid("an index is outside %s", Print(type)));
    places.push_back(std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0}));
  };
  text.Try("[") ? text.List("]", [&] { add(ReadInts(text)); })
                : add(std::vector(type.rank(), text.Integer()));
  text.Expect(",");
  KILN_ASSIGN_OR_RETURN(const Tensor values, ReadDense(text, {type.dtype, {std::ssize(places)}}));
  const int64_t size = SizeOf(type.dtype);
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    std::memcpy(tensor.mutable_data() + places[i] * size, values.data() + i * values.rank() * size,
                size);
  }
  return tensor;
}

std::vector<int64_t> ReadDenseInts(Cursor& text) {
  Cursor elements(text.source(), text.ItemsUntil(":"));
  text.Expect(":");
  text.Expect("tensor<");
  const Leaf leaf = ReadTensorType(text);
  const TensorType type = {leaf.dtype, leaf.shape.dims.value_or(Dims{-1})};
  if (!ValidateDims(type.dims).ok() || type.size() > kMostInts ||
      (!IsInteger(type.dtype) && type.dtype != DType::kBool)) {
    elements.Expected("a few integers");
  }
  const Tensor tensor = ReadElements(elements, type, {});
  if (!text.source().ok()) return {};
  return tensor.rank() == 0 ? std::vector(type.size(), tensor.IntAt(0)) : tensor.ToInts();
}

}  // namespace

Type ReadType(Cursor& text) { return ReadNestedType(text, 0); }

std::string Print(const Leaf& leaf) { return ShortName(leaf.dtype) + kiln::Print(leaf.shape); }

void ReadFields(Cursor& text, Attributes& fields) {
  if (text.Try("#")) text.Word();
  const bool is_angled = text.Try("<");
  if (!is_angled) text.Expect("{");
  text.List(is_angled ? ">" : "}", [&] {
    const absl::string_view key = text.Word();
    if (key.empty()) text.Expected("the name of an attribute");
    fields[key] = text.Try("=") ? text.ItemsUntil(",") : key;
  });
}

std::vector<int64_t> ReadInts(Cursor& text) {
  if (text.Sees("dense")) return ReadDenseInts(text);
  std::vector<int64_t> values;
  const auto read_one = [&] {
    if (std::ssize(values) >= kMostInts) text.Expected("only a few integers");
    values.push_back(text.Try("true") ? 1 : text.Try("false") ? 0 : text.Integer());
  };
  if (text.Try("array<")) {
    text.Word();
    text.Try(":");
    text.List(">", read_one);
  } else if (text.Try("[")) {
    text.List("]", [&] { text.Try("[") ? text.List("]", read_one) : read_one(); });
  } else {
    read_one();
  }
  return values;
}

Tensor ReadElements(Cursor& text, const TensorType& type, const Attributes& resources) {
  const char* start = text.here();
  const bool is_resource = text.Try("dense_resource<");
  const bool is_sparse = !is_resource && text.Try("sparse<");
  if (!is_resource && !is_sparse) text.Expect("dense<");
  if (!text.source().ok()) return {};
  const absl::StatusOr<Tensor> tensor = is_resource ? ReadResource(text, type, resources)
                                        : is_sparse ? ReadSparse(text, type)
                                                    : ReadDense(text, type);
  text.source().Fail(start, tensor.status());
  text.Expect(">");
  return text.source().ok() ? *tensor : Tensor();
}

}  // namespace kiln::hlo

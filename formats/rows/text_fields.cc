#include "formats/rows/text_fields.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"

namespace kiln {

absl::StatusOr<RowBinding> BindRow(const ColumnNames& names, absl::Span<const Field> fields,
                                   absl::Span<const Field> guessed) {
  RowBinding binding;
  std::vector<bool> used(names.names().size());
  const auto bind = [&](const Field& field, bool uses, std::vector<BoundField>& into) {
    absl::StatusOr<std::vector<int>> columns = names.Bind(field);
    if (!columns.ok()) return columns.status();
    for (const int column : *columns) used[column] = used[column] || uses;
    into.push_back({&field, *std::move(columns)});
    return absl::OkStatus();
  };
  for (const Field& field : fields) {
    KILN_RETURN_IF_ERROR(bind(field, true, binding.fields));
    if (!binding.fields.back().builds_example()) continue;
    const bool known = !field.features.empty();
    for (const Field& feature : known ? absl::MakeConstSpan(field.features) : guessed) {
      KILN_RETURN_IF_ERROR(bind(feature, known, binding.fields.back().features));
    }
  }
  for (int i = 0; i < used.size(); ++i) {
    if (!used[i]) binding.others.push_back(i);
  }
  return binding;
}

absl::Status CheckUsesAColumn(const ColumnNames& names, const RowBinding& binding) {
  const auto takes_any = [](const BoundField& bound) {
    return bound.builds_example() && bound.field->features.empty();
  };
  if (binding.others.size() < names.names().size() || binding.fields.empty() ||
      std::ranges::any_of(binding.fields, takes_any)) {
    return absl::OkStatus();
  }
  const Field& first = *binding.fields.front().field;
  return names.Bind({.name = first.is_example ? first.features.front().name : first.name}).status();
}

void FeatureGuesser::See(absl::string_view column, absl::string_view value, bool is_text,
                         DecimalMark mark) {
  if (column.empty()) return;
  DType& type = types_.try_emplace(column, DType::kI64).first->second;
  if (is_text) type = DType::kString;
  int64_t integer = 0;
  if (type == DType::kString || value.empty() || absl::SimpleAtoi(value, &integer) ||
      absl::EqualsIgnoreCase(value, "true") || absl::EqualsIgnoreCase(value, "false")) {
    return;
  }
  type = PlainNumber(value, mark == DecimalMark::kComma ? ',' : '.') ? DType::kF32 : DType::kString;
}

std::vector<Field> FeatureGuesser::Finish() && {
  std::vector<Field> features;
  for (const auto& [name, dtype] : types_) {
    features.push_back({.name = name, .dtype = dtype, .optional = true});
  }
  std::ranges::sort(features, {}, &Field::name);
  return features;
}

absl::Status AddTextFeature(const Field& feature, absl::Span<const absl::string_view> values,
                            DecimalMark mark, ExampleWriter& example) {
  KILN_RETURN_IF_ERROR(FlatRowDims(feature, std::ssize(values)).status());
  DType kind = IsFloat(feature.dtype) ? DType::kF32 : DType::kI64;
  if (feature.dtype == DType::kString) kind = DType::kString;
  for (const absl::string_view text : values) {
    if (kind == DType::kString) {
      example.AddBytes(text);
      continue;
    }
    alignas(int64_t) std::byte number[sizeof(int64_t)];
    KILN_RETURN_IF_ERROR(ParseTypedNumber(text, mark, kind, number));
    example.AddNumber(kind, number);
  }
  example.EndFeature(feature.name, kind);
  return absl::OkStatus();
}

absl::Status NotUtf8() {
  return Invalid("it is not UTF-8; give the file's --encoding, such as windows-1252 or utf-16");
}

}  // namespace kiln

// Numbers out of strings: decimal text, CSV, raw bytes and Base64.
#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "compiler/ops/text_support.h"

namespace kiln {
namespace {

absl::Status RunToNumber(HostContext& op) {
  const Tensor& text = op.Input(0);
  KILN_ASSIGN_OR_RETURN(Tensor numbers, Tensor::Allocate({op.OutputType(0), text.dims()}));
  for (int64_t i = 0, size = text.size(); i < size; ++i) {
    KILN_RETURN_IF_ERROR(ParseNumber(text.StringAt(i), numbers, i));
  }
  return op.Output(0, std::move(numbers));
}

// Splits one record as RFC 4180 does, and skips line breaks between fields.
class CsvSplitter {
 public:
  CsvSplitter(char delimiter, bool quotes, DimSpan selected)
      : delimiter_(delimiter), quotes_(quotes), selected_(selected) {}

  // The selected fields, or all. What follows the last selected one is not read.
  absl::StatusOr<std::vector<std::string>> Split(absl::string_view record) const {
    std::vector<std::string> fields;
    const bool ends_in_delimiter = !record.empty() && record.back() == delimiter_;
    int64_t column = 0;
    const auto add = [&](std::string field) {
      if (selected_.empty() || selected_[fields.size()] == column)
        fields.push_back(std::move(field));
      ++column;
    };
    while (true) {
      record.remove_prefix(std::min(record.find_first_not_of("\r\n"), record.size()));
      if (record.empty()) break;
      const bool quoted = quotes_ && absl::ConsumePrefix(&record, "\"");
      KILN_ASSIGN_OR_RETURN(std::string field, quoted ? TakeQuoted(record) : TakePlain(record));
      add(std::move(field));
      if (!selected_.empty() && fields.size() == selected_.size()) return fields;
      if (!record.empty()) record.remove_prefix(1);
    }
    if (ends_in_delimiter) add("");
    return fields;
  }

 private:
  // Each leaves `rest` at the delimiter that ends the field, or empty.
  absl::StatusOr<std::string> TakePlain(absl::string_view& rest) const {
    const absl::string_view field = rest.substr(0, rest.find(delimiter_));
    if (field.find_first_of(quotes_ ? "\"\r\n" : "\r\n") != absl::string_view::npos) {
      return Invalid("the unquoted field %s has a quote or a line break", Excerpt(field));
    }
    rest.remove_prefix(field.size());
    return std::string(field);
  }

  absl::StatusOr<std::string> TakeQuoted(absl::string_view& rest) const {
    for (std::string field;; field += '"') {
      const size_t quote = rest.find('"');
      if (quote == absl::string_view::npos) return Invalid("a quoted field has no closing quote");
      field.append(rest.data(), quote);
      rest.remove_prefix(quote + 1);
      if (rest.empty() || rest[0] == delimiter_) return field;
      if (!absl::ConsumePrefix(&rest, "\"")) return Invalid("a quote in a field must be doubled");
    }
  }

  const char delimiter_;
  const bool quotes_;
  const DimSpan selected_;
};

absl::Status CheckCsvAttributes(const HostContext& op) {
  if (op.String("field_delim").size() != 1) {
    return Invalid("expected a field_delim of one byte, got %s", Excerpt(op.String("field_delim")));
  }
  const DimSpan selected = op.Ints("select_cols");
  if (!selected.empty() &&
      (selected.size() != op.num_outputs() || selected[0] < 0 ||
       std::ranges::adjacent_find(selected, std::greater_equal()) != selected.end())) {
    return Invalid("expected select_cols to be %d rising column numbers, got %s", op.num_outputs(),
                   Print(selected));
  }
  for (const Tensor& fallback : op.Inputs("record_defaults")) {
    if (fallback.size() <= 1 && !IsHandle(fallback.dtype())) continue;
    return Invalid("expected at most one default for a field, got %s", Print(fallback.type()));
  }
  return absl::OkStatus();
}

// One column of DecodeCSV's output.
struct CsvColumn {
  absl::Status Set(int64_t record, absl::string_view field, bool is_missing) {
    if (is_missing && fallback.size() == 0) return Invalid("it is required, and missing");
    if (fallback.dtype() == DType::kString) {
      strings.End(is_missing ? fallback.StringAt(0) : field);
      return strings.status();
    }
    if (!is_missing) return ParseNumber(field, numbers, record);
    std::ranges::copy_n(fallback.data(), fallback.bytes(),
                        numbers.mutable_data() + record * fallback.bytes());
    return absl::OkStatus();
  }

  const Tensor& fallback;
  Tensor numbers;
  TextWriter strings;
};

absl::Status RunDecodeCsv(HostContext& op) {
  KILN_RETURN_IF_ERROR(CheckCsvAttributes(op));
  const Tensor& records = op.Input(0);
  std::vector<CsvColumn> columns;
  for (const Tensor& fallback : op.Inputs("record_defaults")) {
    KILN_ASSIGN_OR_RETURN(Tensor numbers, Tensor::Allocate({fallback.dtype(), records.dims()}));
    columns.push_back({fallback, std::move(numbers), TextWriter(op.runtime())});
  }
  const CsvSplitter splitter(op.String("field_delim")[0], op.Bool("use_quote_delim"),
                             op.Ints("select_cols"));
  const std::string& not_available = op.String("na_value");
  for (int64_t record = 0, size = records.size(); record < size; ++record) {
    const auto fields = splitter.Split(records.StringAt(record));
    if (!fields.ok()) return Annotate(fields.status(), absl::StrFormat("record %d", record));
    if (fields->size() != columns.size()) {
      return Invalid("record %d: expected %d fields, got %d", record, columns.size(),
                     fields->size());
    }
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string& field = (*fields)[i];
      const absl::Status set =
          columns[i].Set(record, field, field.empty() || field == not_available);
      if (!set.ok()) return Annotate(set, absl::StrFormat("record %d, field %d", record, i));
    }
  }
  Tensors outputs;
  for (CsvColumn& column : columns) {
    KILN_ASSIGN_OR_RETURN(outputs.emplace_back(),
                          column.fallback.dtype() == DType::kString
                              ? std::move(column.strings).Finish(records.dims())
                              : column.numbers);
  }
  return op.Outputs(outputs);
}

// Reads `length` bytes of each string, or zeros past its end, as a new last axis.
absl::Status OutputRaw(HostContext& op, int64_t length) {
  const Tensor& strings = op.Input(0);
  const DType dtype = op.OutputType(0);
  if (length % SizeOf(dtype) != 0) {
    return Invalid("expected a multiple of %d bytes for %s, got %d", SizeOf(dtype), Name(dtype),
                   length);
  }
  KILN_ASSIGN_OR_RETURN(Tensor numbers,
                        Tensor::Allocate({dtype, Join(strings.dims(), {length / SizeOf(dtype)})}));
  const absl::Span<char> bytes(reinterpret_cast<char*>(numbers.mutable_data()), numbers.bytes());
  std::ranges::fill(bytes, 0);
  for (int64_t i = 0, size = strings.size(); i < size; ++i) {
    strings.StringAt(i).copy(bytes.data() + i * length, length);
  }
  if (dtype == DType::kBool) {
    for (char& flag : bytes) flag = flag != 0 ? 1 : 0;
  }
  if (!op.Bool("little_endian")) {
    const int word = SizeOf(dtype) / (IsComplex(dtype) ? 2 : 1);
    for (char* at = bytes.begin(); at != bytes.end(); at += word) std::reverse(at, at + word);
  }
  return op.Output(0, std::move(numbers));
}

absl::Status RunDecodeRaw(HostContext& op) {
  const Tensor& strings = op.Input(0);
  const int64_t length = strings.size() > 0 ? std::ssize(strings.StringAt(0)) : 0;
  for (int64_t i = 0, size = strings.size(); i < size; ++i) {
    if (strings.StringAt(i).size() == length) continue;
    return Invalid("expected strings of one length, got %d and %d bytes", length,
                   strings.StringAt(i).size());
  }
  return OutputRaw(op, length);
}

absl::Status RunDecodePaddedRaw(HostContext& op) {
  const int64_t length = op.Input(1).IntAt(0);
  if (length <= 0) return Invalid("expected a positive fixed_length, got %d", length);
  return OutputRaw(op, length);
}

absl::Status RunEncodeBase64(HostContext& op) {
  const bool pad = op.Bool("pad");
  return MapStrings(op, [&](absl::string_view bytes, TextWriter& out) {
    std::string text = absl::WebSafeBase64Escape(bytes);
    if (pad) text.resize(RoundUp(std::ssize(text), 4), '=');
    out.Append(text);
    return absl::OkStatus();
  });
}

// Abseil would also skip blanks, and take dots for padding.
absl::Status RunDecodeBase64(HostContext& op) {
  return MapStrings(op, [](absl::string_view text, TextWriter& out) {
    const auto is_foreign = [](char c) { return c == '.' || c == '\0' || absl::ascii_isspace(c); };
    std::string bytes;
    if (std::ranges::any_of(text, is_foreign) || !absl::WebSafeBase64Unescape(text, &bytes)) {
      return Invalid("expected URL-safe Base64, got %s", Excerpt(text));
    }
    out.Append(bytes);
    return absl::OkStatus();
  });
}

constexpr OpDef kOps[] = {
    {"StringToNumber", "string_tensor: string -> output: out_type",
     "out_type: {float32, float64, index, uint32, uint64} = float32", RunToNumber},
    {"DecodeCSV", "records: string, record_defaults: OUT_TYPE rank 0-1 -> output: OUT_TYPE",
     "OUT_TYPE: types; field_delim: string = ','; use_quote_delim: bool = true; "
     "na_value: string = ''; select_cols: ints = []",
     RunDecodeCsv},
    {"DecodeRaw", "bytes: string -> output: out_type",
     "out_type: {floats, signed, uint8, uint16, complex, bool}; little_endian: bool = true",
     RunDecodeRaw},
    {"DecodePaddedRaw", "input_bytes: string, fixed_length: int32 rank 0 -> output: out_type",
     "out_type: {floats, signed, uint8, uint16}; little_endian: bool = true", RunDecodePaddedRaw},
    {"EncodeBase64", "input: string -> output: string", "pad: bool = false", RunEncodeBase64},
    {"DecodeBase64", "input: string -> output: string", "", RunDecodeBase64},
};

}  // namespace

OpTable DecodeOps() { return kOps; }

}  // namespace kiln

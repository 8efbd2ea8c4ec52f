#include "server/http/rest_replies.h"

#include <rapidjson/writer.h>

#include <charconv>
#include <cmath>
#include <limits>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "google/protobuf/util/json_util.h"
#include "proto/tensor_codec.h"
#include "server/gate/errors.h"

namespace kiln {
namespace {

struct StringSink {
  using Ch = char;
  void Put(char c) { text += c; }
  void Flush() {}

  std::string text;
};

class JsonWriter : public rapidjson::Writer<StringSink> {
 public:
  JsonWriter() { Reset(sink_); }

  void Text(absl::string_view text) { String(text.empty() ? "" : text.data(), text.size()); }

  // As "%g" if that reads back the same, and otherwise with every digit. It never looks like an
  // integer.
  template <typename Float>
  void Real(Float value) {
    if (std::isnan(value)) return Number("NaN");
    if (std::isinf(value)) return Number(value < 0 ? "-Infinity" : "Infinity");
    char text[40];
    const auto print = [&](int digits) {
      return std::to_chars(text, std::end(text), value, std::chars_format::general, digits).ptr;
    };
    char* end = print(6);
    Float back = 0;
    if (std::from_chars(text, end, back).ec != std::errc() || back != value) {
      end = print(std::numeric_limits<Float>::max_digits10);
    }
    if (std::none_of(text, end, [](char c) { return c == '.' || c == 'e'; })) {
      end = std::copy_n(".0", 2, end);
    }
    Number({text, static_cast<size_t>(end - text)});
  }

  // The part of `tensor` that has `dims`, and is number `part` of those.
  void Elements(const Tensor& tensor, DimSpan dims, int64_t part, bool as_base64) {
    if (dims.empty()) return Element(tensor, part, as_base64);
    StartArray();
    for (int64_t i = 0; i < dims[0]; ++i) {
      Elements(tensor, dims.subspan(1), part * dims[0] + i, as_base64);
    }
    EndArray();
  }

  std::string Take() && { return std::move(sink_.text); }

 private:
  void Number(absl::string_view text) {
    RawValue(text.data(), text.size(), rapidjson::kNumberType);
  }

  void Element(const Tensor& tensor, int64_t index, bool as_base64) {
    const DType dtype = tensor.dtype();
    if (dtype == DType::kF64) {
      Real(tensor.DoubleAt(index));
    } else if (IsFloat(dtype)) {
      Real(static_cast<float>(tensor.DoubleAt(index)));
    } else if (dtype == DType::kBool) {
      Bool(tensor.IntAt(index) != 0);
    } else if (IsInteger(dtype)) {
      IsSigned(dtype) ? Int64(tensor.IntAt(index)) : Uint64(tensor.IntAt(index));
    } else if (as_base64) {
      StartObject();
      Text("b64");
      Text(absl::Base64Escape(tensor.StringAt(index)));
      EndObject();
    } else {
      Text(tensor.StringAt(index));
    }
  }

  StringSink sink_;
};

// A bound on the length of its JSON, in which even a tensor with no elements may have many lists.
int64_t JsonBytes(const Tensor& tensor) {
  constexpr int64_t kLongestNumber = 26;
  constexpr int64_t kLongestEscape = 6;
  int64_t lists = 1;
  int64_t bytes = 0;
  for (int64_t extent : tensor.dims()) {
    bytes += 3 * lists;
    lists *= extent;
  }
  if (tensor.dtype() == DType::kString) bytes += kLongestEscape * TensorContentBytes(tensor);
  return bytes + kLongestNumber * tensor.size();
}

absl::Status CheckOutputs(const NamedTensors& outputs, JsonLayout layout, MemoryCharge& memory) {
  for (const auto& [key, output] : outputs) {
    if (!IsSupported(output.dtype()) || IsComplex(output.dtype())) {
      return absl::UnimplementedError(absl::StrCat("output ", key, " is of ", Name(output.dtype()),
                                                   ", which JSON cannot hold"));
    }
    KILN_RETURN_IF_ERROR(memory.Add(JsonBytes(output)));
    if (layout == JsonLayout::kColumns) continue;
    if (output.rank() == 0 || output.dims()[0] != outputs.begin()->second.dims()[0]) {
      return Invalid(
          "output %s has the shape %s, but \"predictions\" need outputs with one number of rows. "
          "Send \"inputs\" in place of \"instances\"",
          key, Print(output.dims()));
    }
    KILN_RETURN_IF_ERROR(
        memory.Add(std::min<int64_t>(output.dims()[0], 1LL << 40) * std::ssize(key)));
  }
  return absl::OkStatus();
}

// A lone output is bare, and any other number are an object.
void WriteOutputs(const NamedTensors& outputs, int skipped_axes, int64_t row, JsonWriter& writer) {
  if (outputs.size() != 1) writer.StartObject();
  for (const auto& [key, output] : outputs) {
    if (outputs.size() != 1) writer.Text(key);
    writer.Elements(output, DimSpan(output.dims()).subspan(skipped_axes), row,
                    key.ends_with("_bytes"));
  }
  if (outputs.size() != 1) writer.EndObject();
}

template <typename Write>
std::string ObjectWith(const char* key, Write write) {
  JsonWriter writer;
  writer.StartObject();
  writer.Text(key);
  write(writer);
  writer.EndObject();
  return std::move(writer).Take();
}

absl::StatusOr<std::string> ProtoJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
  options.preserve_proto_field_names = true;
  std::string text;
  const auto status = google::protobuf::util::MessageToJsonString(message, &text, options);
  if (!status.ok()) return absl::InternalError(status.ToString());
  return text;
}

}  // namespace

absl::StatusOr<std::string> PredictJson(const NamedTensors& outputs, JsonLayout layout,
                                        MemoryCharge& memory) {
  KILN_RETURN_IF_ERROR(CheckOutputs(outputs, layout, memory));
  if (layout == JsonLayout::kColumns) {
    return ObjectWith("outputs", [&](JsonWriter& writer) { WriteOutputs(outputs, 0, 0, writer); });
  }
  return ObjectWith("predictions", [&](JsonWriter& writer) {
    writer.StartArray();
    const int64_t rows = outputs.empty() ? 0 : outputs.begin()->second.dims()[0];
    for (int64_t row = 0; row < rows; ++row) WriteOutputs(outputs, 1, row, writer);
    writer.EndArray();
  });
}

std::string ResultsJson(const serving::ClassificationResult& result) {
  return ObjectWith("results", [&](JsonWriter& writer) {
    writer.StartArray();
    for (const auto& example : result.classifications()) {
      writer.StartArray();
      for (const auto& each : example.classes()) {
        writer.StartArray();
        writer.Text(each.label());
        writer.Real(each.score());
        writer.EndArray();
      }
      writer.EndArray();
    }
    writer.EndArray();
  });
}

std::string ResultsJson(const serving::RegressionResult& result) {
  return ObjectWith("results", [&](JsonWriter& writer) {
    writer.StartArray();
    for (const auto& each : result.regressions()) writer.Real(each.value());
    writer.EndArray();
  });
}

absl::StatusOr<std::string> StatusJson(const serving::GetModelStatusResponse& response) {
  return ProtoJson(response);
}

absl::StatusOr<std::string> MetadataJson(const Servable& servable) {
  serving::ModelSpec spec;
  spec.set_name(servable.model());
  spec.mutable_version()->set_value(servable.version());
  KILN_ASSIGN_OR_RETURN(const std::string model, ProtoJson(spec));
  KILN_ASSIGN_OR_RETURN(const std::string signatures, ProtoJson(servable.signature_defs()));
  return absl::StrCat("{\n\"model_spec\": ", model,
                      ",\n\"metadata\": {\"signature_def\": ", signatures, "}\n}\n");
}

std::string ErrorJson(const absl::Status& status) {
  return ObjectWith("error", [&](JsonWriter& writer) { writer.Text(ErrorText(status)); });
}

}  // namespace kiln

// Numbers and tensors as text.
#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/element.h"
#include "compiler/ops/text_support.h"

namespace kiln {
namespace {

constexpr int64_t kMaxFieldWidth = 1 << 20;

// The printf conversion that AsString's attributes describe.
absl::StatusOr<std::string> Conversion(const HostContext& op, DType dtype) {
  const std::string& fill = op.String("fill");
  const int64_t width = op.Int("width");
  const int64_t precision = op.Int("precision");
  const bool scientific = op.Bool("scientific");
  const bool shortest = op.Bool("shortest");
  const bool is_real = IsFloat(dtype) || IsComplex(dtype);
  if (!is_real && dtype != DType::kString && (scientific || shortest || precision >= 0)) {
    return Invalid("scientific, shortest and precision do not apply to %s", Name(dtype));
  }
  if (scientific && shortest) return Invalid("expected scientific or shortest, not both");
  if (fill.size() > 1 || !absl::StrContains(" +-0#", fill)) {
    return Invalid("expected a fill of a space, +, -, 0 or #, got %s", Excerpt(fill));
  }
  if (std::max(width, precision) > kMaxFieldWidth) {
    return Invalid("expected a width and precision of at most %d", kMaxFieldWidth);
  }
  std::string format = "%" + fill;
  if (width > 0) absl::StrAppend(&format, width);
  if (precision >= 0) absl::StrAppend(&format, ".", precision);
  if (is_real) return format + (shortest ? "g" : scientific ? "e" : "f");
  return format + (dtype == DType::kString ? "s" : IsUnsigned(dtype) ? "u" : "d");
}

template <typename T>
std::string Printf(const std::string& format, const T& value) {
  std::string text;
  KILN_CHECK(absl::FormatUntyped(&text, absl::UntypedFormatSpec(format), {absl::FormatArg(value)}));
  return text;
}

// Part 0 is the real one.
double ComplexPart(const Tensor& x, int64_t index, int part) {
  return LoadDouble(x.dtype() == DType::kC64 ? DType::kF32 : DType::kF64, x.data(),
                    2 * index + part);
}

std::string FormatElement(const std::string& format, const Tensor& x, int64_t i) {
  if (x.dtype() == DType::kBool) return x.IntAt(i) != 0 ? "true" : "false";
  if (x.dtype() == DType::kString) return Printf(format, x.StringAt(i));
  if (IsFloat(x.dtype())) return Printf(format, x.DoubleAt(i));
  if (IsInteger(x.dtype())) {
    return format == "%d" ? absl::StrCat(x.IntAt(i)) : Printf(format, x.IntAt(i));
  }
  return absl::StrCat("(", Printf(format, ComplexPart(x, i, 0)), ",",
                      Printf(format, ComplexPart(x, i, 1)), ")");
}

absl::Status RunAsString(HostContext& op) {
  const Tensor& x = op.Input(0);
  KILN_ASSIGN_OR_RETURN(const std::string format, Conversion(op, x.dtype()));
  if (x.dtype() == DType::kString && op.Int("width") <= 0) return op.Output(0, x);
  return OutputStrings(op, x.dims(), [&](int64_t i, TextWriter& out) {
    out.Append(FormatElement(format, x, i));
    return absl::OkStatus();
  });
}

// With few digits if those read back the same, and otherwise with all that the type can need.
std::string SummarizeReal(double value, bool is_double) {
  std::string brief = absl::StrFormat("%.*g", is_double ? 15 : 6, value);
  double wide = 0;
  float narrow = 0;
  const bool exact = is_double ? absl::SimpleAtod(brief, &wide) && wide == value
                               : absl::SimpleAtof(brief, &narrow) && narrow == value;
  return exact ? brief : absl::StrFormat("%.*g", is_double ? 17 : 9, value);
}

std::string SummarizeElement(const Tensor& x, int64_t i) {
  if (x.dtype() == DType::kString) {
    return absl::StrCat("\"", absl::Utf8SafeCEscape(x.StringAt(i)), "\"");
  }
  if (IsFloat(x.dtype())) return SummarizeReal(x.DoubleAt(i), x.dtype() == DType::kF64);
  return x.dtype() == DType::kBool ? absl::StrCat(x.IntAt(i)) : PrintElement(x, i);
}

// Writes slice number `slice` of the axes from `axis` on, as NumPy would lay it out, with `ends`
// entries at each end of each axis.
void Summarize(const Tensor& x, int axis, int64_t slice, int64_t ends, TextWriter& out) {
  if (axis == x.rank()) return out.Append(SummarizeElement(x, slice));
  const int deeper = x.rank() - axis - 1;
  const std::string gap = std::string(deeper, '\n') + std::string(deeper > 0 ? axis + 1 : 1, ' ');
  const int64_t extent = x.dims()[axis];
  out.Append("[");
  for (int64_t i = 0; i < extent && out.ok(); ++i) {
    const bool elided = i == ends && extent > 2 * ends;
    if (i > 0 || elided) out.Append(gap);
    if (elided) {
      out.Append("...");
      i = extent - ends - 1;
    } else {
      Summarize(x, axis + 1, slice * extent + i, ends, out);
    }
  }
  out.Append("]");
}

// With nothing to show, TensorFlow elides even a scalar, and leaves bools out altogether.
void SummarizeTensor(const Tensor& x, int64_t ends, TextWriter& out) {
  if (ends == 0 && x.dtype() == DType::kBool) return;
  if (ends == 0 && x.rank() == 0) return out.Append("...");
  Summarize(x, 0, 0, ends, out);
}

absl::Status RunFormat(HostContext& op) {
  const std::vector<absl::string_view> parts =
      absl::StrSplit(op.String("template"), op.String("placeholder"));
  if (parts.size() != op.num_inputs() + 1) {
    return Invalid("expected %d placeholders in the template, got %d", op.num_inputs(),
                   parts.size() - 1);
  }
  const int64_t limit = op.Int("summarize");
  return OutputStrings(op, {}, [&](int64_t /*index*/, TextWriter& out) {
    out.Append(parts[0]);
    for (int i = 0; i < op.num_inputs(); ++i) {
      const Tensor& x = op.Input(i);
      if (IsComplex(x.dtype()) || IsHandle(x.dtype())) {
        return absl::UnimplementedError(absl::StrCat("cannot format ", Name(x.dtype())));
      }
      SummarizeTensor(x, limit < 0 ? x.size() : std::min(limit, x.size()), out);
      out.Append(parts[i + 1]);
    }
    return absl::OkStatus();
  });
}

absl::Status OutputShardName(HostContext& op, absl::string_view shard, const Tensor& count) {
  const std::string name =
      absl::StrFormat("%s-%s-of-%05d", op.Input(0).StringAt(0), shard, count.IntAt(0));
  return op.Output(0, Tensor::FromStrings({}, {name}));
}

absl::Status RunShardedFilename(HostContext& op) {
  return OutputShardName(op, absl::StrFormat("%05d", op.Input(1).IntAt(0)), op.Input(2));
}

absl::Status RunShardedFilespec(HostContext& op) {
  return OutputShardName(op, "?????", op.Input(1));
}

constexpr OpDef kOps[] = {
    {"AsString", "input: T -> output: string",
     "T: {numeric, complex, bool, string}; precision: int = -1; scientific: bool = false; "
     "shortest: bool = false; width: int = -1; fill: string = ''",
     RunAsString},
    {"StringFormat", "inputs: T -> output: string",
     "T: types; template: string = '%s'; placeholder: string = '%s'; summarize: int = 3",
     RunFormat},
    {"ShardedFilename",
     "basename: string rank 0, shard: int32 rank 0, num_shards: int32 rank 0 -> filename: string",
     "", RunShardedFilename},
    {"ShardedFilespec", "basename: string rank 0, num_shards: int32 rank 0 -> filename: string", "",
     RunShardedFilespec},
};

}  // namespace

OpTable FormatOps() { return kOps; }

}  // namespace kiln

#include "cli/feeds.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/element.h"
#include "base/quantized.h"
#include "base/status.h"
#include "cli/notice.h"
#include "formats/image_feed.h"
#include "formats/json_tensor.h"
#include "formats/npy.h"
#include "formats/npz.h"

namespace kiln {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{2} << 30;

bool IsConvertible(DType from, DType to) {
  if (from == StorageDType(to)) return true;  // NumPy has no quantized types.
  if (from == DType::kF32) return to == DType::kBF16;
  return (from == DType::kF64 || from == DType::kI64) && (IsNumeric(to) || to == DType::kBool);
}

// Converts one element. Rounding to a float is the only loss allowed.
bool ConvertElement(const Tensor& from, Tensor& to, int64_t index) {
  const double value = from.DoubleAt(index);
  if (IsFloat(to.dtype())) {
    StoreDouble(to.dtype(), to.mutable_data(), index, value);
    return std::isfinite(to.DoubleAt(index)) || !std::isfinite(value);
  }
  StoreInt(to.dtype(), to.mutable_data(), index, from.IntAt(index));
  return to.DoubleAt(index) == value;
}

absl::StatusOr<Tensor> Convert(const Tensor& array, DType dtype) {
  if (!IsConvertible(array.dtype(), dtype)) {
    return Invalid("expected %s, got %s", Name(dtype), Name(array.dtype()));
  }
  KILN_ASSIGN_OR_RETURN(Tensor converted, Tensor::Allocate({dtype, array.dims()}));
  for (int64_t i = 0, size = array.size(); i < size; ++i) {
    if (!ConvertElement(array, converted, i)) {
      return Invalid("element %d is %s, which does not fit %s", i, PrintElement(array, i),
                     Name(dtype));
    }
  }
  return converted;
}

enum class Source : uint8_t { kLiteral, kNpy, kNpz, kImage, kBytes };

// FILE,KEY=VALUE,... The options start at a comma that follows the file's extension.
struct FeedValue {
  Source source;
  std::string path;
  std::map<std::string, std::string> options;
};

FeedValue ParseValue(const std::string& value) {
  if (absl::StartsWith(value, "@")) return {Source::kBytes, value.substr(1)};
  if (absl::EndsWith(value, ".npy")) return {Source::kNpy, value};
  if (absl::EndsWith(value, "]") || absl::EndsWith(value, "\"")) return {Source::kLiteral};
  constexpr std::pair<const char*, Source> kExtensions[] = {{".npz,", Source::kNpz},
                                                            {".png,", Source::kImage},
                                                            {".jpg,", Source::kImage},
                                                            {".jpeg,", Source::kImage}};
  const std::string folded = absl::AsciiStrToLower(value) + ",";
  for (const auto& [extension, source] : kExtensions) {
    const size_t start = folded.rfind(extension);
    if (start == std::string::npos) continue;
    const size_t end = folded.find(',', start);
    FeedValue parsed{source, value.substr(0, end)};
    for (const absl::string_view option :
         absl::StrSplit(absl::string_view(value).substr(end), ',', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> sides =
          absl::StrSplit(option, absl::MaxSplits('=', 1));
      parsed.options[sides.first] = sides.second;
    }
    return parsed;
  }
  std::error_code ignored;
  const bool is_path = absl::StrContains(value, '/') && std::filesystem::exists(value, ignored);
  return {is_path ? Source::kNpy : Source::kLiteral, value};
}

absl::StatusOr<std::string> ReadBytes(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return Invalid("%s: expected a file, got a directory", path);
  }
  std::ifstream in(path, std::ios::binary);
  std::string bytes;
  for (char block[1 << 16]; in.read(block, sizeof block).gcount() > 0;) {
    bytes.append(block, in.gcount());
    if (bytes.size() > kMaxFileBytes) return Invalid("%s has over %d bytes", path, kMaxFileBytes);
  }
  if (!in.eof()) return absl::ErrnoToStatus(errno, path + ": cannot read");
  return bytes;
}

// A batch of one, unless the rank is 3.
absl::StatusOr<Tensor> DecodeImageFeed(absl::string_view bytes, const FeedValue& file, DType dtype,
                                       const PartialShape& shape) {
  KILN_ASSIGN_OR_RETURN(const ImageFeed feed, ImageFeed::Create(file.options, dtype, shape.dims,
                                                                "the file's name, after a comma"));
  KILN_ASSIGN_OR_RETURN(const Tensor image, feed.Decode(bytes));
  return shape.dims && shape.dims->size() == 3 ? image : image.Reshaped(Join({1}, image.dims()));
}

// One string, or an image.
absl::StatusOr<Tensor> ReadFileFeed(const FeedValue& file, DType dtype, const PartialShape& shape) {
  KILN_ASSIGN_OR_RETURN(std::string bytes, ReadBytes(file.path));
  if (file.source == Source::kImage && dtype != DType::kString) {
    absl::StatusOr<Tensor> image = DecodeImageFeed(bytes, file, dtype, shape);
    return image.ok() ? image : Annotate(image.status(), file.path);
  }
  if (dtype != DType::kString && dtype != DType::kInvalid) {
    return Invalid("a file's bytes are a string, and the tensor is %s", Name(dtype));
  }
  if (!file.options.empty())
    return Invalid("a string gets the file's bytes, so it takes no options");
  return Tensor::FromStrings(Dims(shape.dims ? shape.dims->size() : 0, 1), {std::move(bytes)});
}

// The array that an option names, or the tensor's namesake, or the only one.
absl::StatusOr<Tensor> ReadFromNpz(FeedValue file, const std::string& name) {
  const auto chosen = file.options.extract("key");
  if (!file.options.empty()) {
    return Invalid("expected only the option key=, got %s", file.options.begin()->first);
  }
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> keys, ReadNpzKeys(file.path));
  std::vector<std::string> wanted = {name, name + ":0", std::string(absl::StripSuffix(name, ":0"))};
  if (keys.size() == 1) wanted.push_back(keys[0]);
  if (chosen) wanted = {chosen.mapped()};
  const auto key = std::ranges::find_first_of(wanted, keys);
  if (key != wanted.end()) return ReadNpzArray(file.path, *key);
  return Invalid("%s has no array \"%s\": add ,key= and one of %s", file.path, wanted[0],
                 absl::StrJoin(keys, ", "));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ExpandFeedFlags(const std::vector<std::string>& flags) {
  std::vector<std::string> expanded;
  for (const std::string& flag : flags) {
    if (absl::StrContains(flag, '=') || !absl::EndsWithIgnoreCase(flag, ".npz")) {
      expanded.push_back(flag);
      continue;
    }
    KILN_ASSIGN_OR_RETURN(const std::vector<std::string> keys, ReadNpzKeys(flag));
    if (keys.empty()) return Invalid("%s has no arrays", flag);
    for (const std::string& key : keys) expanded.push_back(absl::StrCat(key, "=", flag));
  }
  return expanded;
}

absl::StatusOr<Tensor> ReadFeed(const std::string& name, const std::string& value, DType dtype,
                                const PartialShape& shape) {
  const bool is_known = dtype != DType::kInvalid;
  const FeedValue parsed = ParseValue(value);
  if (parsed.source == Source::kLiteral) {
    auto literal = ParseJsonTensor(value, is_known ? std::optional(dtype) : std::nullopt);
    if (literal.ok()) return literal;
    return Annotate(literal.status(),
                    "expected @FILE, an image, a .npz or .npy file or a JSON literal");
  }
  if (parsed.source == Source::kImage || parsed.source == Source::kBytes) {
    return ReadFileFeed(parsed, dtype, shape);
  }
  KILN_ASSIGN_OR_RETURN(const Tensor array, parsed.source == Source::kNpz
                                                ? ReadFromNpz(parsed, name)
                                                : ReadNpyFile(value));
  if (!is_known || array.dtype() == dtype) return array;
  KILN_ASSIGN_OR_RETURN(Tensor converted, Convert(array, dtype));
  Notice("converted the feed of %s from %s to %s", name, Name(array.dtype()), Name(dtype));
  return converted;
}

absl::StatusOr<Tensor> MakeUpFeed(const TensorType& type) {
  KILN_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  std::fill_n(tensor.mutable_data(), tensor.bytes(), std::byte{0});
  if (!IsFloat(type.dtype)) return tensor;
  constexpr int kSteps = 256;  // Even bfloat16 holds each of these fractions exactly.
  std::mt19937 random;
  for (int64_t i = 0, size = type.size(); i < size; ++i) {
    StoreDouble(type.dtype, tensor.mutable_data(), i, double{1} / kSteps * (random() % kSteps));
  }
  return tensor;
}

}  // namespace kiln

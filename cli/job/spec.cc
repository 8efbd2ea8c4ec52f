#include "cli/job/spec.h"

#include <filesystem>
#include <system_error>

#include "absl/strings/match.h"
#include "base/status.h"
#include "cli/job/terminal.h"

namespace kiln::job_cli {
namespace {

namespace fs = std::filesystem;

constexpr char kGlobSyntax[] = "*?[{\\";

// However "." and "/" are sprinkled, the job is the same. ".." stays, since it may follow a link.
absl::StatusOr<std::string> Absolute(fs::path folder, const char* what, const std::string& path) {
  if (path.empty()) return Invalid("%s is empty", what);
  for (const fs::path& part : fs::path(path)) {
    if (part != "." && !part.empty()) folder /= part;
  }
  if (!IsUtf8(folder.string())) return Invalid("the name %s is not UTF-8", folder.string());
  return folder.string();
}

// The working directory's own name is no part of a glob.
absl::StatusOr<std::string> AbsoluteInput(const fs::path& folder, const std::string& pattern) {
  std::error_code error;
  const bool is_glob =
      pattern.find_first_of(kGlobSyntax) != std::string::npos && !fs::exists(pattern, error);
  if (!is_glob) return Absolute(folder, "--input", pattern);
  std::string escaped;
  for (const char c : folder.string()) {
    if (absl::StrContains(kGlobSyntax, c)) escaped += '\\';
    escaped += c;
  }
  return Absolute(escaped, "--input", pattern);
}

absl::Status AddPairs(const char* flag, const char* example, const std::vector<std::string>& pairs,
                      google::protobuf::Map<std::string, std::string>& map) {
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == pair.size() || !IsUtf8(pair)) {
      return Invalid("%s %s: expected the form of %s", flag, pair, example);
    }
    if (!map.insert({pair.substr(0, equals), pair.substr(equals + 1)}).second) {
      return Invalid("%s gives %s twice", flag, pair.substr(0, equals));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::JobSpec> MakeSpec(const SpecFlags& flags) {
  std::error_code error;
  const fs::path here = fs::current_path(error);
  if (error) return Invalid("cannot find the working directory: %s", error.message());

  v1::JobSpec spec;
  KILN_ASSIGN_OR_RETURN(*spec.mutable_model(), Absolute(here, "MODEL", flags.model));
  spec.mutable_tags()->Add(flags.tags.begin(), flags.tags.end());
  spec.set_signature(flags.signature);
  spec.mutable_fetches()->Add(flags.fetches.begin(), flags.fetches.end());

  for (const std::string& pattern : flags.inputs) {
    KILN_ASSIGN_OR_RETURN(*spec.add_inputs(), AbsoluteInput(here, pattern));
  }
  spec.set_input_format(flags.input_format);
  KILN_RETURN_IF_ERROR(AddPairs("--bind", "dense=I1..I13", flags.bind, *spec.mutable_bind()));
  spec.set_encoding(flags.encoding);
  spec.set_separator(flags.separator == "tab" || flags.separator == "\\t" ? "\t" : flags.separator);
  spec.set_decimal(flags.decimal);
  KILN_RETURN_IF_ERROR(AddPairs("--image", "size=224x224", flags.image, *spec.mutable_image()));
  spec.set_skip_bad_rows(flags.skip_bad_rows);

  KILN_ASSIGN_OR_RETURN(*spec.mutable_output(), Absolute(here, "--output", flags.output));
  spec.set_output_format(flags.output_format);
  spec.set_verbatim(flags.verbatim);

  spec.set_batch_size(flags.batch_size);
  spec.set_part_rows(flags.part_rows);
  spec.mutable_devices()->Add(flags.devices.begin(), flags.devices.end());
  return spec;
}

}  // namespace kiln::job_cli

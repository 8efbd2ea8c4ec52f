#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/job.pb.h"

namespace kiln::job_cli {

// A JobSpec as it is typed.
struct SpecFlags {
  std::string model;
  std::vector<std::string> tags;
  std::string signature;
  std::vector<std::string> fetches;

  std::vector<std::string> inputs;
  std::string input_format;
  std::vector<std::string> bind;  // INPUT=COLUMNS.
  std::string encoding;
  std::string separator;
  std::string decimal;
  std::vector<std::string> image;  // OPTION=VALUE.
  bool skip_bad_rows = false;

  std::string output;
  std::string output_format;
  bool verbatim = false;

  int64_t batch_size = 0;
  int64_t part_rows = 0;
  std::vector<std::string> devices;
};

// Relative paths are taken from the working directory.
absl::StatusOr<v1::JobSpec> MakeSpec(const SpecFlags& flags);

}  // namespace kiln::job_cli

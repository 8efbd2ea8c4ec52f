// Models and files for tests of jobs.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"

namespace kiln {

// y = Relu(x[0] + x[1]), as the mean of `width` copies, which sets how long a row takes.
inline std::string SumModel(int width) {
  return absl::StrFormat(R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
    node { name: "ones" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
           attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 1
                  tensor_shape { dim { size: 2 } dim { size: %1$d } } } } } }
    node { name: "axis" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
           attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 1 } } } }
    node { name: "sums" op: "MatMul" input: [ "x", "ones" ]
           attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "copies" op: "Relu" input: "sums" attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "y" op: "Mean" input: [ "copies", "axis" ]
           attr { key: "T" value { type: DT_FLOAT } } })",
                         width);
}

// On the interpreter, these make a job whose first part is quick, and whose end no test will see.
constexpr int kSlowWidth = 1 << 16;
constexpr int kEndlessRows = 200'000;

// Row i is "ri,i,1", for which SumModel gives i + 1.
inline std::string CountingCsv(int rows) {
  std::string text = "id,a,b\n";
  for (int i = 0; i < rows; ++i) absl::StrAppendFormat(&text, "r%1$d,%1$d,1\n", i);
  return text;
}

// The contents of the files that are not hidden, by their paths in `folder`.
inline std::map<std::string, std::string> VisibleFiles(const std::string& folder) {
  std::map<std::string, std::string> files;
  std::error_code missing;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, missing)) {
    const std::string name = entry.path().lexically_relative(folder);
    if (absl::StrContains("/" + name, "/.") || entry.is_directory()) continue;
    files[name] = (std::ostringstream() << std::ifstream(entry.path()).rdbuf()).str();
  }
  return files;
}

}  // namespace kiln

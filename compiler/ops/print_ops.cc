// Print and PrintV2. They write only to this process's standard error: its standard output may be
// carrying results.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/ops/host_context.h"

namespace kiln {
namespace {

constexpr int64_t kMaxPrintedElements = 1 << 20;

// One call, so that the lines of concurrent runs do not mix.
void WriteLine(const std::string& line) { std::fwrite(line.data(), 1, line.size(), stderr); }

// The first `limit` elements, with brackets around all but the outermost axis: "[1 2][3...]".
std::string Summary(const Tensor& x, int64_t limit) {
  const int64_t shown = std::min({limit < 0 ? x.size() : limit, x.size(), kMaxPrintedElements});
  const size_t inner_axes = std::max(x.rank() - 1, 0);
  const Dims strides = RowMajorStrides(x.dims());
  std::string text;
  for (int64_t i = 0; i < shown; ++i) {
    const size_t begun = std::count_if(strides.begin(), strides.begin() + inner_axes,
                                       [&](int64_t stride) { return i % stride == 0; });
    if (i > 0) text += begun > 0 ? std::string(begun, ']') : " ";
    text.append(begun, '[');
    text += x.dtype() == DType::kString ? absl::Utf8SafeCEscape(x.StringAt(i)) : PrintElement(x, i);
  }
  if (shown < x.size()) text += "...";
  return text.append(shown > 0 ? inner_axes : 0, ']');
}

absl::Status RunPrint(HostContext& op) {
  const int64_t first_n = op.Int("first_n");
  if (first_n < 0 || op.State<std::atomic<int64_t>>(0)->fetch_add(1) < first_n) {
    std::string line = op.String("message");
    for (const Tensor& x : op.Inputs("data")) {
      KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
      absl::StrAppend(&line, "[", Summary(x, op.Int("summarize")), "]");
    }
    WriteLine(line + "\n");
  }
  return op.Output(0, op.Input(0));
}

absl::Status RunPrintV2(HostContext& op) {
  constexpr absl::string_view kStreams[] = {"stderr", "stdout", "log(info)", "log(warning)",
                                            "log(error)"};
  const std::string& stream = op.String("output_stream");
  if (absl::StartsWith(stream, "file://")) {
    return absl::UnimplementedError("printing to a file is not supported");
  }
  if (std::ranges::count(kStreams, stream) == 0) {
    return Invalid("expected an output_stream such as stderr, got \"%s\"", absl::CEscape(stream));
  }
  WriteLine(absl::StrCat(op.Input(0).StringAt(0), op.String("end")));
  return absl::OkStatus();
}

constexpr OpDef kOps[] = {
    {"Print", "input: T, data: U -> output: T",
     "T: {any, complex}; U: types; message: string = ''; first_n: int = -1; summarize: int = 3",
     RunPrint, kStateful},
    {"PrintV2", "input: string rank 0 ->", "output_stream: string = 'stderr'; end: string = '\n'",
     RunPrintV2, kStateful},
};

}  // namespace

OpTable PrintOps() { return kOps; }

}  // namespace kiln

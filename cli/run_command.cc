#include <cstdio>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/results.h"

namespace kiln {
namespace {

void Show(const std::string& name, const Result& result) {
  const Tensor& value = result.value;
  absl::PrintF("%s  %s%s  from %s, cluster %d\n%s\n", name, Name(value.dtype()),
               Print(value.dims()), result.device, result.cluster, FormatTensor(value));
  std::fflush(stdout);
}

}  // namespace

absl::Status RunCommand(const RunFlags& flags) {
  KILN_ASSIGN_OR_RETURN(const Job job, LoadJob(flags.job, MissingFeeds::kRefuse));
  const std::vector<std::string>& names = job.fetch_names;
  KILN_RETURN_IF_ERROR(CheckOutPath(flags.out, names.size()));
  const absl::Duration timeout = absl::Seconds(flags.timeout_seconds);
  KILN_ASSIGN_OR_RETURN(const auto runner, NewRunner(job, flags.runner, timeout));
  if (flags.out.empty()) {
    return runner->Run([&](const Result& result) { Show(names[result.index], result); }, timeout);
  }

  std::vector<Tensor> values(names.size());
  const auto keep = [&](Result result) { values[result.index] = std::move(result.value); };
  KILN_RETURN_IF_ERROR(runner->Run(keep, timeout));
  return SaveResults(flags.out, names, values);
}

}  // namespace kiln

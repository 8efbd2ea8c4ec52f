#include "cli/job/report.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "cli/job/terminal.h"

namespace kiln::job_cli {
namespace {

using v1::JobStatus;

constexpr int kBarWidth = 20;

std::string Grouped(int64_t count) {
  std::string digits = absl::StrCat(count);
  for (int at = static_cast<int>(digits.size()) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string Count(int64_t count, absl::string_view noun) {
  return absl::StrCat(Grouped(count), " ", noun, count == 1 ? "" : "s");
}

std::string StateName(const JobStatus& job) {
  return absl::AsciiStrToLower(JobStatus::State_Name(job.state()));
}

// Rounded down, so that 100% means done.
int Share(double fraction, int whole) {
  return static_cast<int>(std::clamp(fraction, 0.0, 1.0) * whole);
}

std::string Rate(const JobStatus& job) {
  const double rate = job.rows_per_second();
  return rate < 10 ? absl::StrFormat("%.2g rows/s", rate) : Grouped(std::llround(rate)) + " rows/s";
}

std::string Pace(const JobStatus& job) {
  if (job.state() != JobStatus::RUNNING) return StateName(job);
  if (job.seconds_left() < 0) return Rate(job);
  const absl::Duration left = absl::Seconds(std::max(1.0, std::ceil(job.seconds_left())));
  return absl::StrCat(Rate(job), ", ", absl::FormatDuration(left), " left");
}

// "42%  1,200 rows, 300 rows/s, 6s left"
std::string Headline(const JobStatus& job) {
  return absl::StrFormat("%d%%  %s, %s", Share(job.fraction(), 100), Count(job.rows(), "row"),
                         Pace(job));
}

// "CPU:0 51%, CPU:1 49%; bottleneck: parsing". Empty until a batch has been computed.
std::string Workload(const JobStatus& job) {
  double total = 0;
  for (const auto& device : job.devices()) total += static_cast<double>(device.rows());
  if (total == 0) return "";
  std::string text = absl::StrJoin(job.devices(), ", ", [&](std::string* out, const auto& device) {
    absl::StrAppendFormat(out, "%s %.0f%%%s", absl::StripPrefix(device.device(), "/device:"),
                          100 * static_cast<double>(device.rows()) / total,
                          device.error().empty() ? "" : " (failed)");
  });
  if (!job.bottleneck().empty()) absl::StrAppend(&text, "; bottleneck: ", job.bottleneck());
  return Printable(text);
}

bool IsTerminal(std::FILE* file) {
  const char* kind = std::getenv("TERM");
  return isatty(fileno(file)) != 0 && (kind == nullptr || absl::string_view(kind) != "dumb");
}

size_t Columns(std::FILE* terminal) {
  winsize size{};
  return ioctl(fileno(terminal), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string Summary(const JobStatus& job) {
  std::string text = absl::StrFormat("Job %s: %s\n", Printable(job.id()), StateName(job));
  const auto line = [&](absl::string_view label, absl::string_view value) {
    if (!value.empty()) absl::StrAppendFormat(&text, "  %-10s%s\n", label, Printable(value));
  };
  line("reason", job.message());
  if (job.state() == JobStatus::RUNNING) line("progress", Headline(job));
  line("output", absl::StrFormat("%s in %s under %s", Count(job.durable_rows(), "row"),
                                 Count(job.parts(), "part"), job.spec().output()));
  if (job.reused_rows() > 0) line("kept", Count(job.reused_rows(), "row") + " of an earlier run");
  line("rejected", Count(job.rejected_rows(), "row"));
  line("escaped",
       Count(job.escaped_cells(), "cell") +
           (job.escaped_cells() > 0 ? " that a spreadsheet would run; see --verbatim" : ""));
  if (job.batch_size() > 0) line("batch", Count(job.batch_size(), "row"));
  if (job.state() == JobStatus::SUCCEEDED && job.rows_per_second() > 0) line("rate", Rate(job));
  line("devices", Workload(job));
  for (const auto& device : job.devices()) {
    if (!device.error().empty()) line("failed", device.device() + ": " + device.error());
  }
  return text;
}

std::string Table(absl::Span<const JobStatus> jobs) {
  int width = 2;
  for (const JobStatus& job : jobs) width = std::max(width, static_cast<int>(job.id().size()));
  static constexpr char kRow[] = "%-*s  %-9s  %4s  %13s  %s\n";
  std::string text = absl::StrFormat(kRow, width, "ID", "STATE", "DONE", "ROWS", "OUTPUT");
  for (const JobStatus& job : jobs) {
    absl::StrAppendFormat(&text, kRow, width, Printable(job.id()), StateName(job),
                          absl::StrCat(Share(job.fraction(), 100), "%"), Grouped(job.rows()),
                          Printable(job.spec().output()));
  }
  return text;
}

// Protobuf's own JSON would quote the counts.
std::string JsonLine(const JobStatus& job) {
  using Json = nlohmann::ordered_json;
  Json devices = Json::array();
  for (const auto& device : job.devices()) {
    devices.push_back(
        {{"device", device.device()}, {"rows", device.rows()}, {"error", device.error()}});
  }
  const Json json = {
      {"id", job.id()},
      {"state", JobStatus::State_Name(job.state())},
      {"code", absl::StatusCodeToString(static_cast<absl::StatusCode>(job.code()))},
      {"message", job.message()},
      {"model", job.spec().model()},
      {"output", job.spec().output()},
      {"batch_size", job.batch_size()},
      {"rows", job.rows()},
      {"durable_rows", job.durable_rows()},
      {"reused_rows", job.reused_rows()},
      {"rejected_rows", job.rejected_rows()},
      {"escaped_cells", job.escaped_cells()},
      {"parts", job.parts()},
      {"fraction", job.fraction()},
      {"rows_per_second", job.rows_per_second()},
      {"seconds_left", job.seconds_left()},
      {"devices", devices},
      {"bottleneck", job.bottleneck()},
      {"submitted_unix_ms", job.submitted_unix_ms()},
  };
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

Progress::Progress(std::FILE* out) : out_(out), on_terminal_(IsTerminal(out)) {}

Progress::~Progress() {
  if (on_terminal_) std::fputs("\r\033[J", out_);
  std::fflush(out_);
}

void Progress::Show(const JobStatus& job, absl::Time now) {
  const bool paused = job.state() == JobStatus::PAUSED;
  const bool changed = std::exchange(paused_, paused) != paused;
  if (changed && paused) {
    absl::FPrintF(out_, "%skiln: paused: %s\n", on_terminal_ ? "\r\033[J" : "",
                  Printable(job.message()));
  }
  next_line_ = std::min(next_line_, now + kLineInterval);
  if (on_terminal_) {
    Draw(job);
  } else if (!paused && (changed || now >= next_line_)) {
    const std::string workload = Workload(job);
    absl::FPrintF(out_, "kiln: %s%s%s\n", Headline(job), workload.empty() ? "" : "; ", workload);
    next_line_ = now + kLineInterval;
  }
  std::fflush(out_);
}

// Two lines, neither of which may wrap. The cursor is left at the start of the first.
void Progress::Draw(const JobStatus& job) {
  const std::string done(Share(job.fraction(), kBarWidth), '#');
  const std::string bar = absl::StrFormat("[%-*s] %s", kBarWidth, done, Headline(job));
  const size_t room = Columns(out_) - 1;
  absl::FPrintF(out_, "\r%s\033[K\n%s\033[K\033[A\r", bar.substr(0, room),
                Workload(job).substr(0, room));
}

}  // namespace kiln::job_cli

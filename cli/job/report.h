// A job's status as text. What came from a file or a client is made printable.
#pragma once

#include <cstdio>
#include <string>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "proto/job.pb.h"

namespace kiln::job_cli {

// Each of these ends with a line break.
std::string Summary(const v1::JobStatus& job);
std::string Table(absl::Span<const v1::JobStatus> jobs);
std::string JsonLine(const v1::JobStatus& job);

// Shows progress as a bar that is redrawn, and erased at the end. Where `out` is no terminal, it
// prints a line now and then, and at once when the job is paused or goes on again.
class Progress {
 public:
  static constexpr absl::Duration kLineInterval = absl::Seconds(10);

  explicit Progress(std::FILE* out);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void Show(const v1::JobStatus& job, absl::Time now);

 private:
  void Draw(const v1::JobStatus& job);

  std::FILE* const out_;
  const bool on_terminal_;
  bool paused_ = false;
  absl::Time next_line_ = absl::InfiniteFuture();
};

}  // namespace kiln::job_cli

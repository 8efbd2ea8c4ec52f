// A job manager on a folder of its own, with devices and a disk that a test can break.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/jobs/disk.h"
#include "server/jobs/job_manager.h"
#include "tests/server/engine/spied_engine.h"
#include "tests/support/status_matchers.h"

namespace kiln {

// Pieces of a GraphDef's text. Tensors are int32 unless `attrs` say otherwise.
std::string NodeText(const std::string& name, const std::string& op,
                     const std::vector<std::string>& inputs, const std::string& attrs = "");
std::string ConstText(const std::string& name, const Dims& dims, const std::vector<int>& values);
std::string InputText(const std::string& name, const Dims& dims,
                      const std::string& dtype = "INT32");
std::string AttrText(const std::string& key, const std::string& value);

// These take x, and give y.
std::string TimesModel(int factor, const Dims& dims = {-1});
std::string BatchSumModel(int64_t batch = -1);  // Adds the sum of the batch to each row.
std::string LookupModel();                      // {10, 11, 12}[x].

// A header, and then `count` rows "rN,N" from N = `first` on.
std::string CountingCsv(int first, int count);

// Numbers the changes from 1, and asks `fault` about each.
class FaultyDisk final : public Disk {
 public:
  using Fault = std::function<absl::Status(int64_t number)>;

  // If `takes_effect`, a change is made even when it is reported as failed.
  void Inject(Fault fault, bool takes_effect = false);
  absl::Status Change(absl::FunctionRef<absl::Status()> change) override;
  int64_t changes();

 private:
  absl::Mutex mu_;
  Fault fault_;
  bool takes_effect_ = false;
  int64_t changes_ = 0;
};

class JobFixture : public testing::Test {
 protected:
  using Files = std::map<std::string, std::string>;
  using Status = v1::JobStatus;

  JobFixture();
  ~JobFixture() override;

  std::string Path(const std::string& name) const { return root_ / name; }
  void Write(const std::string& name, const std::string& bytes) const;
  Files ReadFolder(const std::string& name = "out") const;  // All but _removed.
  std::string Body() const;                                 // Of the parts, without their headers.

  absl::StatusOr<std::unique_ptr<JobManager>> OpenManager(const std::string& state = "state");
  void Restart();
  Status Await(const std::string& id);
  // Submits `spec_` and waits. A refusal comes back as a job in no state, with code and message.
  Status RunJob();
  // What a job that nothing disturbs would write for `spec_`.
  Files Undisturbed();

  std::filesystem::path root_;
  Spies spies_;
  std::unique_ptr<Engine> engine_ = NewSpiedEngine(spies_);
  FaultyDisk disk_;
  bool resume_unfinished_ = true;
  std::unique_ptr<JobManager> jobs_;
  v1::JobSpec spec_;  // TimesModel(2) over in/*.csv, in batches of 4 and parts of 8.
};

MATCHER(Succeeded, "") {
  *result_listener << arg.ShortDebugString();
  return arg.state() == v1::JobStatus::SUCCEEDED;
}

MATCHER_P2(Stopped, code, text, "") {
  *result_listener << arg.ShortDebugString();
  return arg.code() == static_cast<int>(code) && arg.message().find(text) != std::string::npos;
}

}  // namespace kiln

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/import/model_file.h"
#include "formats/rows/rows.h"
#include "proto/job.pb.h"
#include "server/engine/engine.h"
#include "server/engine/program.h"
#include "server/models/model_interface.h"

namespace kiln {

inline constexpr int64_t kMaxBatchSize = 1 << 20;

// A job's model, as a function of rows, with a replica on each of the job's devices. Thread-safe
// once it is loaded.
class JobModel {
 public:
  // Reads the graph, and fails if it needs an unsupported op or does not fit `spec`.
  static absl::StatusOr<std::unique_ptr<JobModel>> Import(Engine& engine, const v1::JobSpec& spec);

  // Reads the variables and makes the programs. Their feeds are the fields that `fed` names.
  absl::Status Load(absl::Span<const std::string> fed, const RunObserver& observer);

  const std::vector<Field>& fields() const { return fields_; }
  const std::vector<std::string>& outputs() const { return outputs_; }
  int64_t fixed_batch() const { return fixed_batch_; }  // 0 if the model takes any.
  // Whether the inputs are scalars, so that a run takes one row, and nothing has an axis of rows.
  bool unbatched() const { return unbatched_; }

  Engine& engine() const { return engine_; }
  const std::vector<int>& devices() const { return devices_; }
  bool is_fed(size_t field) const { return is_fed_[field]; }
  const Program& program(int device) const { return *programs_[device]; }

 private:
  explicit JobModel(Engine& engine) : engine_(engine) {}

  absl::Status ChooseDevices(const v1::JobSpec& spec);
  absl::Status FindEnds(const v1::JobSpec& spec);
  absl::Status AddField(const ModelTensor& input, bool optional);
  absl::Status BindColumns(const v1::JobSpec& spec);

  Engine& engine_;
  ModelFile file_;
  ProgramSpec spec_;  // With a feed for each field.
  std::vector<Field> fields_;
  std::vector<ModelTensor> defaults_;  // The inputs whose signature gives them a value.
  std::vector<std::string> outputs_;
  int64_t fixed_batch_ = 0;
  bool unbatched_ = false;
  std::vector<int> devices_;
  std::vector<bool> is_fed_;
  std::vector<std::shared_ptr<const Program>> programs_;  // By the engine's device.
};

}  // namespace kiln

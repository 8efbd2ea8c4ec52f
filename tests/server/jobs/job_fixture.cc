#include "tests/server/jobs/job_fixture.h"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

std::string ShapeText(const Dims& dims) {
  std::string text;
  for (int64_t extent : dims) absl::StrAppend(&text, "dim { size: ", extent, " } ");
  return text;
}

}  // namespace

std::string AttrText(const std::string& key, const std::string& value) {
  return absl::StrCat("attr { key: '", key, "' value { ", value, " } } ");
}

std::string NodeText(const std::string& name, const std::string& op,
                     const std::vector<std::string>& inputs, const std::string& attrs) {
  std::string text = absl::StrCat("node { name: '", name, "' op: '", op, "' ");
  for (const std::string& input : inputs) absl::StrAppend(&text, "input: '", input, "' ");
  return absl::StrCat(text, attrs.empty() ? AttrText("T", "type: DT_INT32") : attrs, "}\n");
}

std::string ConstText(const std::string& name, const Dims& dims, const std::vector<int>& values) {
  const std::string tensor =
      absl::StrCat("tensor { dtype: DT_INT32 tensor_shape { ", ShapeText(dims), "} int_val: [",
                   absl::StrJoin(values, ","), "] }");
  return NodeText(name, "Const", {},
                  AttrText("dtype", "type: DT_INT32") + AttrText("value", tensor));
}

std::string InputText(const std::string& name, const Dims& dims, const std::string& dtype) {
  return NodeText(name, "Placeholder", {},
                  AttrText("dtype", "type: DT_" + dtype) +
                      AttrText("shape", "shape { " + ShapeText(dims) + "}"));
}

std::string TimesModel(int factor, const Dims& dims) {
  return InputText("x", dims) + ConstText("k", {}, {factor}) + NodeText("y", "Mul", {"x", "k"});
}

std::string BatchSumModel(int64_t batch) {
  return InputText("x", {batch}) + ConstText("axis", {}, {0}) +
         NodeText("sum", "Sum", {"x", "axis"}) + NodeText("y", "AddV2", {"x", "sum"});
}

std::string LookupModel() {
  return InputText("x", {-1}) + ConstText("table", {3}, {10, 11, 12}) +
         NodeText("y", "Gather", {"table", "x"},
                  AttrText("Tparams", "type: DT_INT32") + AttrText("Tindices", "type: DT_INT32"));
}

std::string CountingCsv(int first, int count) {
  std::string text = "id,x\n";
  for (int n = first; n < first + count; ++n) absl::StrAppend(&text, "r", n, ",", n, "\n");
  return text;
}

void FaultyDisk::Inject(Fault fault, bool takes_effect) {
  absl::MutexLock lock(&mu_);
  fault_ = std::move(fault);
  takes_effect_ = takes_effect;
  changes_ = 0;
}

absl::Status FaultyDisk::Change(absl::FunctionRef<absl::Status()> change) {
  absl::MutexLock lock(&mu_);
  ++changes_;
  absl::Status status = fault_ ? fault_(changes_) : absl::OkStatus();
  if (status.ok() || takes_effect_) status.Update(change());
  return status;
}

int64_t FaultyDisk::changes() {
  absl::MutexLock lock(&mu_);
  return changes_;
}

JobFixture::JobFixture() {
  std::string folder = testing::TempDir() + "kiln-jobs-XXXXXX";
  root_ = fs::canonical(mkdtemp(folder.data()));
  Write("model.pbtxt", TimesModel(2));
  spec_.set_model(Path("model.pbtxt"));
  spec_.add_inputs(Path("in/*.csv"));
  spec_.set_output(Path("out"));
  spec_.set_batch_size(4);
  spec_.set_part_rows(8);
  Restart();
}

JobFixture::~JobFixture() {
  jobs_ = nullptr;
  fs::remove_all(root_);
}

void JobFixture::Write(const std::string& name, const std::string& bytes) const {
  fs::create_directories((root_ / name).parent_path());
  std::ofstream(root_ / name, std::ios::binary) << bytes;
}

JobFixture::Files JobFixture::ReadFolder(const std::string& name) const {
  Files files;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root_ / name, missing)) {
    if (*entry.path().lexically_relative(root_ / name).begin() == "_removed") continue;
    std::ostringstream bytes;
    if (entry.is_regular_file()) bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    files[entry.path().lexically_relative(root_ / name)] = bytes.str();
  }
  return files;
}

std::string JobFixture::Body() const {
  std::string body;
  for (const auto& [name, bytes] : ReadFolder()) {
    if (name.starts_with("part-")) body += bytes.substr(bytes.find('\n') + 1);
  }
  return body;
}

absl::StatusOr<std::unique_ptr<JobManager>> JobFixture::OpenManager(const std::string& state) {
  JobManagerOptions options{.state_dir = Path(state),
                            .resume_unfinished = resume_unfinished_,
                            .retry_delay = absl::Microseconds(100),
                            .disk = &disk_};
  KILN_RETURN_IF_ERROR(options.files.Grant(root_, FileAccess::kWrite));
  return JobManager::Open(*engine_, std::move(options));
}

void JobFixture::Restart() {
  jobs_ = nullptr;
  jobs_ = OpenManager().value();
}

JobFixture::Status JobFixture::Await(const std::string& id) {
  return jobs_->Get(id, absl::InfiniteDuration()).value();
}

JobFixture::Status JobFixture::RunJob() {
  const absl::StatusOr<Status> job = jobs_->Submit(spec_);
  if (job.ok()) return Await(job->id());
  Status refusal;
  refusal.set_code(job.status().raw_code());
  refusal.set_message(std::string(job.status().message()));
  return refusal;
}

JobFixture::Files JobFixture::Undisturbed() {
  v1::JobSpec spec = spec_;
  spec.set_output(Path("fresh/out"));
  {
    const std::unique_ptr<JobManager> jobs = OpenManager("fresh/state").value();
    EXPECT_THAT(jobs->Get(jobs->Submit(spec).value().id(), absl::InfiniteDuration()).value(),
                Succeeded());
  }
  Files files = ReadFolder("fresh/out");
  fs::remove_all(root_ / "fresh");
  return files;
}

}  // namespace kiln

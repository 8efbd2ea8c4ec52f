#include "server/jobs/result_reader.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "base/tensor_rows.h"
#include "formats/rows/example_wire.h"
#include "formats/rows/row_reader.h"
#include "server/jobs/output_folder.h"
#include "server/jobs/stamps.h"

namespace kiln {
namespace {

constexpr int64_t kPartsPerQuery = 64;
constexpr int64_t kBytesPerRead = 1 << 20;

absl::StatusOr<ReadOptions> OptionsFor(const v1::JobSpec& spec, const stored::Part& part) {
  ReadOptions options{.own_output = {{.verbatim = spec.verbatim()}}};
  for (const stored::Part::Output& output : part.outputs()) {
    const std::optional<DType> dtype = ParseDType(output.dtype());
    if (!dtype) return absl::DataLossError("a part's record is damaged");
    options.fields.push_back(
        {output.name(), *dtype, {Dims(output.dims().begin(), output.dims().end())}});
  }
  return options;
}

// Cells that make no other tensor become strings.
Tensor ValuesOf(const Column& column) {
  if (column.kind == Column::Kind::kTensor) return column.values;
  if (column.kind == Column::Kind::kFeature) {
    Tensor stacked = StackFeatures(column.cells).value_or(Tensor());
    if (stacked.has_value()) return stacked;
  }
  return Tensor::FromStrings({std::ssize(column.cells)},
                             std::vector<std::string>(column.cells.begin(), column.cells.end()));
}

ResultRows ToResult(const Rows& rows, const ReadOptions& options, int64_t first, int64_t skip) {
  ResultRows result{first + skip, rows.count - skip};
  const auto add = [&](const std::string& name, const Tensor& values) {
    result.columns.emplace_back(name, SliceRows(values, skip, result.count));
  };
  for (const Column& column : rows.others) add(column.name, ValuesOf(column));
  for (size_t i = 0; i < rows.fields.size(); ++i) add(options.fields[i].name, rows.fields[i]);
  return result;
}

}  // namespace

bool ResultReader::IsNext(const stored::Part& part) const {
  if (last_ && !last_->ends_input()) {
    return part.source() == last_->source() && part.begin().rows() == last_->end().rows();
  }
  return part.input() == (last_ ? last_->input() + 1 : 0) && part.begin().rows() == 0;
}

absl::StatusOr<bool> ResultReader::CatchUp(const stored::JobRecord& job) {
  const uint64_t plan = HashOf(job.plan());
  while (true) {
    const stored::Part from = last_.value_or(stored::Part());
    KILN_ASSIGN_OR_RETURN(
        std::vector<stored::Part> parts,
        store_.Parts(job.status().id(), from.input(), from.begin().rows(), kPartsPerQuery));
    if (last_) {
      if (parts.empty() || parts[0].input() != from.input() || parts[0].source() != from.source() ||
          parts[0].end().rows() != from.end().rows() || from.plan() != plan) {
        return absl::AbortedError("the job's output was replaced while it was being read");
      }
      parts.erase(parts.begin());
    }
    if (parts.empty()) return true;
    for (stored::Part& part : parts) {
      if (part.plan() != plan || !IsNext(part)) return false;
      KILN_ASSIGN_OR_RETURN(const bool present, Read(job.status().spec(), part));
      if (!present) return false;
      rows_ += part.rows();
      last_ = std::move(part);
    }
  }
}

absl::StatusOr<bool> ResultReader::Read(const v1::JobSpec& spec, const stored::Part& part) {
  if (part.rows() == 0 || rows_ + part.rows() <= offset_) return true;
  KILN_ASSIGN_OR_RETURN(const std::filesystem::path folder, ResolveOutput(spec.output(), files_));
  RowInput input{.format = ParseRowFormat(part.format()).value_or(RowFormat::kCsv)};
  for (const stored::Part::File& file : part.files()) {
    if (file.suffix().empty()) continue;
    input.name = input.files.emplace_back(folder / ProperName(part, file));
    if (StampFile(input.name).value_or(0) != file.stamp()) return false;
  }
  KILN_ASSIGN_OR_RETURN(const Stamped size, StampFiles(input.files, files_));
  const int64_t count = 1 + kBytesPerRead / (1 + size.bytes / part.rows());

  KILN_ASSIGN_OR_RETURN(const ReadOptions options, OptionsFor(spec, part));
  KILN_ASSIGN_OR_RETURN(const auto reader, OpenRows(input, options, files_));
  for (int64_t first = rows_, end = rows_ + part.rows(); first < end; first += count) {
    KILN_ASSIGN_OR_RETURN(const auto chunk, reader->Next(count));
    if (chunk == nullptr || chunk->size() != std::min(count, end - first)) {
      return absl::DataLossError(input.name + " does not have the rows that were written to it");
    }
    if (first + chunk->size() <= offset_) continue;
    KILN_ASSIGN_OR_RETURN(const Rows rows, chunk->Parse());
    if (!rows.rejects.empty()) {
      return absl::DataLossError(input.name + " cannot be read back: " + rows.rejects[0].reason);
    }
    KILN_RETURN_IF_ERROR(
        sink_(ToResult(rows, options, first, std::max<int64_t>(offset_ - first, 0))));
  }
  return true;
}

}  // namespace kiln

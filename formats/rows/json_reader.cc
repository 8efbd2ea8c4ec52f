// Each row may have keys of its own, so it is bound anew when they differ from the last row's.
#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "formats/rows/conversion.h"
#include "formats/rows/json_row.h"
#include "formats/rows/row_cutter.h"
#include "formats/rows/text_fields.h"
#include "formats/rows/text_rows.h"

namespace kiln {
namespace {

// Each costs a cell in every row of a chunk, whether or not the row has it.
constexpr size_t kMaxOtherKeys = 4096;
constexpr DecimalMark kMark = DecimalMark::kLikelyPoint;

// All that the chunks of one file share. What varies by row is as the first rows have it.
struct JsonPlan {
  std::string name;
  std::vector<Field> fields;
  bool own_output;
  std::vector<Field> guessed;
  std::vector<bool> present;        // Of each field.
  std::vector<std::string> others;  // So that every chunk has these columns, in this order.
};

bool IsFeatureValue(const JsonLeaf& leaf) {
  return leaf.kind != JsonLeaf::kNull && (leaf.kind != JsonLeaf::kObject || BytesOfJson(leaf.text));
}

// Parses rows, and binds their keys.
class KeyedRow {
 public:
  explicit KeyedRow(const JsonPlan& plan) : plan_(plan) {}

  absl::Status Read(absl::string_view row) {
    KILN_RETURN_IF_ERROR(parser.Parse(row));
    if (version > 0 &&
        std::ranges::equal(keys, parser.members(), std::equal_to<absl::string_view>(), {},
                           &JsonMember::key)) {
      return status_;
    }
    keys.clear();
    for (const JsonMember& member : parser.members()) keys.emplace_back(member.key);
    ++version;
    return status_ = Bind();
  }

  JsonRowParser parser;
  std::vector<std::string> keys;
  RowBinding binding;
  int64_t version = 0;  // Of the keys.

 private:
  absl::Status Bind() {
    absl::flat_hash_set<absl::string_view> seen;
    for (const std::string& key : keys) {
      if (!seen.insert(key).second) return Invalid("it has the key %s twice", Quoted(key));
    }
    const ColumnNames names(keys);
    KILN_ASSIGN_OR_RETURN(binding, BindRow(names, plan_.fields, plan_.guessed));
    return plan_.own_output ? absl::OkStatus() : CheckUsesAColumn(names, binding);
  }

  const JsonPlan& plan_;
  absl::Status status_;
};

class JsonParser {
 public:
  JsonParser(const JsonPlan& plan, TextBlock& block)
      : plan_(plan), block_(block), row_(plan), fillers_(plan.fields.size()) {}

  absl::StatusOr<Rows> Parse() && {
    for (const std::string& key : plan_.others) ColumnOf(key);
    for (size_t i = 0; i < block_.rows.size(); ++i) {
      const int64_t line = block_.rows[i].line;
      const absl::Status status = AddRow(block_[i]);
      if (status.ok()) {
        rows_.numbers.push_back(line);
        ++rows_.count;
      } else if (absl::IsInvalidArgument(status) || absl::IsNotFound(status)) {
        rows_.rejects.push_back({line, std::string(status.message()), std::string(block_[i])});
      } else {
        return Annotate(status, absl::StrCat(plan_.name, ": line ", line));
      }
    }
    for (Column& column : rows_.others) column.cells.resize(rows_.count);
    for (size_t i = 0; i < fillers_.size(); ++i) {
      if (plan_.present[i] && rows_.count == 0) {
        Dims dims = plan_.fields[i].shape.dims.value_or(Dims{});
        std::ranges::replace(dims, -1, 0);
        KILN_RETURN_IF_ERROR(Prepare(i, dims));
      }
      rows_.fields.push_back(fillers_[i] ? std::move(*fillers_[i]).Finish(rows_.count) : Tensor());
    }
    return std::move(rows_);
  }

 private:
  const JsonMember& member(int column) const { return row_.parser.members()[column]; }

  size_t ColumnOf(const std::string& key) {
    const auto [entry, added] = columns_.try_emplace(key, rows_.others.size());
    if (added) rows_.others.push_back({key, Column::Kind::kJson});
    return entry->second;
  }

  absl::Status AddRow(absl::string_view text) {
    KILN_RETURN_IF_ERROR(row_.Read(text));
    for (size_t i = 0; i < fillers_.size(); ++i) KILN_RETURN_IF_ERROR(Fill(i));
    // Only a row that is otherwise good can spoil the chunk.
    if (!mismatch_.ok()) return mismatch_;
    const std::vector<int>& others = row_.binding.others;
    if (std::exchange(version_, row_.version) != row_.version) {
      targets_.clear();
      for (const int column : others) targets_.push_back(ColumnOf(row_.keys[column]));
    }
    if (rows_.others.size() > kMaxOtherKeys) {
      return absl::ResourceExhaustedError(
          absl::StrCat("more than ", kMaxOtherKeys, " different keys pass through, the limit"));
    }
    for (size_t i = 0; i < others.size(); ++i) {
      std::vector<absl::string_view>& cells = rows_.others[targets_[i]].cells;
      cells.resize(rows_.count);
      cells.push_back(member(others[i]).typed);
    }
    return absl::OkStatus();
  }

  absl::Status Prepare(size_t field, const Dims& dims) {
    KILN_ASSIGN_OR_RETURN(fillers_[field], TensorFiller::Create(plan_.fields[field].dtype, dims,
                                                                std::ssize(block_.rows), kMark));
    return absl::OkStatus();
  }

  absl::StatusOr<Dims> RowDims(const BoundField& bound) const {
    if (bound.builds_example()) return FlatRowDims(*bound.field, 1);
    int64_t count = 0;
    for (const int column : bound.columns) count += member(column).leaf_count;
    if (bound.columns.size() != 1) return FlatRowDims(*bound.field, count);
    const JsonMember& only = member(bound.columns[0]);
    if (only.ragged) return InColumn(only.key, Invalid("its lists differ in length or depth"));
    if (only.dims.size() < kMaxRank && bound.field->shape.Admits(only.dims)) return only.dims;
    const absl::StatusOr<Dims> dims =
        only.dims.size() < 2 ? FlatRowDims(*bound.field, count)
                             : Invalid("input \"%s\" takes the shape %s, not %s", bound.field->name,
                                       Print(bound.field->shape), Print(only.dims));
    return dims.ok() ? dims : InColumn(only.key, dims.status());
  }

  absl::Status Fill(size_t field) {
    if (field == 0) mismatch_ = absl::OkStatus();
    const BoundField& bound = row_.binding.fields[field];
    if (bound.is_absent() == plan_.present[field]) {
      return Invalid("it %s input \"%s\", unlike the first rows",
                     bound.is_absent() ? "lacks" : "gives", bound.field->name);
    }
    if (bound.is_absent()) return absl::OkStatus();
    KILN_ASSIGN_OR_RETURN(const Dims dims, RowDims(bound));
    std::optional<TensorFiller>& filler = fillers_[field];
    if (!filler || (rows_.count == 0 && filler->row_dims() != dims)) {
      KILN_RETURN_IF_ERROR(Prepare(field, dims));
    }
    if (filler->row_dims() == dims) return Fill(bound, *filler, rows_.count);
    mismatch_ = absl::FailedPreconditionError(absl::StrFormat(
        "input \"%s\" has the shape %s, but %s in the row before; pad it, or give --batch-size 1",
        bound.field->name, Print(dims), Print(filler->row_dims())));
    KILN_ASSIGN_OR_RETURN(auto trial, TensorFiller::Create(bound.field->dtype, dims, 1, kMark));
    return Fill(bound, trial, 0);
  }

  absl::Status Fill(const BoundField& bound, TensorFiller& filler, int64_t row) {
    if (bound.builds_example()) {
      KILN_ASSIGN_OR_RETURN(const std::string example, BuildExample(bound));
      return filler.Set(row, 0, example);
    }
    int64_t element = 0;
    return ForEachValue(bound,
                        [&](absl::string_view text) { return filler.Set(row, element++, text); });
  }

  template <typename Use>
  absl::Status ForEachValue(const BoundField& bound, Use use) {
    for (const int column : bound.columns) {
      for (const JsonLeaf& leaf : row_.parser.leaves(member(column))) {
        absl::Status status;
        if (leaf.kind == JsonLeaf::kNull) {
          status = Invalid("it is null, but needs a value");
        } else if (leaf.kind != JsonLeaf::kObject) {
          status = use(leaf.text);
        } else if (std::optional<std::string> bytes = BytesOfJson(leaf.text)) {
          status = use(block_.unescaped.emplace_back(*std::move(bytes)));
        } else {
          status = Invalid("it is an object, but needs a value or a list");
        }
        if (!status.ok()) return InColumn(member(column).key, status);
      }
    }
    return absl::OkStatus();
  }

  // A value that the first rows gave no type must not be left out of the Example unseen.
  absl::Status CheckAllGuessed(const BoundField& bound) const {
    std::vector<bool> guessed(row_.keys.size());
    for (const BoundField& feature : bound.features) {
      for (const int column : feature.columns) guessed[column] = true;
    }
    for (const int column : row_.binding.others) {
      if (guessed[column] || row_.keys[column].empty() ||
          std::ranges::none_of(row_.parser.leaves(member(column)), IsFeatureValue)) {
        continue;
      }
      return InColumn(row_.keys[column], Invalid("the first rows do not show this feature's type"));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> BuildExample(const BoundField& bound) {
    if (bound.field->features.empty()) KILN_RETURN_IF_ERROR(CheckAllGuessed(bound));
    ExampleWriter example;
    std::vector<absl::string_view> values;
    for (const BoundField& feature : bound.features) {
      const auto is_null = [&](int column) { return member(column).typed == "null"; };
      if (feature.field->optional && std::ranges::all_of(feature.columns, is_null)) continue;
      values.clear();
      KILN_RETURN_IF_ERROR(ForEachValue(feature, [&](absl::string_view text) {
        values.push_back(text);
        return absl::OkStatus();
      }));
      const absl::Status status = AddTextFeature(*feature.field, values, kMark, example);
      if (!status.ok()) return InColumn(feature.field->name, status);
    }
    std::string bytes;
    example.Finish(bytes);
    return bytes;
  }

  const JsonPlan& plan_;
  TextBlock& block_;
  KeyedRow row_;
  std::vector<std::optional<TensorFiller>> fillers_;
  absl::Status mismatch_;                             // Of this row's shapes with the chunk's.
  absl::flat_hash_map<std::string, size_t> columns_;  // Positions in `rows_.others`.
  std::vector<size_t> targets_;                       // The same, for each of this row's others.
  int64_t version_ = 0;                               // Of the keys that `targets_` is for.
  Rows rows_;
};

std::vector<Field> GuessFeatures(const TextBlock& sample) {
  FeatureGuesser guesser;
  JsonRowParser parser;
  for (size_t i = 0; i < sample.rows.size(); ++i) {
    if (!parser.Parse(sample[i]).ok()) continue;
    for (const JsonMember& member : parser.members()) {
      for (const JsonLeaf& leaf : parser.leaves(member)) {
        if (!IsFeatureValue(leaf)) continue;
        guesser.See(member.key, leaf.text, leaf.kind != JsonLeaf::kLiteral, kMark);
      }
    }
  }
  return std::move(guesser).Finish();
}

// Fails if no row of the sample fits the fields.
absl::Status CompletePlan(JsonPlan& plan, const TextBlock& sample) {
  if (std::ranges::any_of(plan.fields, &Field::is_example)) plan.guessed = GuessFeatures(sample);
  plan.present.resize(plan.fields.size());
  absl::flat_hash_set<std::string> seen;
  KeyedRow row(plan);
  bool any_fits = false;
  for (size_t i = 0; i < sample.rows.size(); ++i) {
    if (!row.Read(sample[i]).ok()) continue;
    any_fits = true;
    for (size_t field = 0; field < plan.fields.size(); ++field) {
      if (!row.binding.fields[field].is_absent()) plan.present[field] = true;
    }
    for (const int column : row.binding.others) {
      if (seen.insert(row.keys[column]).second) plan.others.push_back(row.keys[column]);
    }
  }
  if (any_fits || sample.rows.empty()) return absl::OkStatus();
  return Invalid("%s: line %d: %s", plan.name, sample.rows[0].line, row.Read(sample[0]).message());
}

}  // namespace

absl::StatusOr<std::unique_ptr<RowReader>> OpenJsonRows(const RowInput& input,
                                                        const ReadOptions& options,
                                                        const FileAccess& files, RowCursor from) {
  KILN_ASSIGN_OR_RETURN(auto stream, ByteStream::OpenText(input.files[0], files, options.encoding));
  RowCutter cutter(std::move(stream), {});
  KILN_ASSIGN_OR_RETURN(const TextBlock sample, cutter.CutSample());
  const auto plan = std::make_shared<JsonPlan>(
      JsonPlan{input.name, options.fields, options.own_output.has_value()});
  KILN_RETURN_IF_ERROR(CompletePlan(*plan, sample));
  KILN_RETURN_IF_ERROR(cutter.Restart(from, {}));
  return NewTextReader(std::move(cutter),
                       [plan](TextBlock& block) { return JsonParser(*plan, block).Parse(); });
}

}  // namespace kiln

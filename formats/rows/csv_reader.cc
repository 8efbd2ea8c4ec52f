#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "formats/rows/conversion.h"
#include "formats/rows/csv_cells.h"
#include "formats/rows/csv_layout.h"
#include "formats/rows/json_row.h"
#include "formats/rows/text_fields.h"
#include "formats/rows/text_rows.h"

namespace kiln {
namespace {

// All that the chunks of one file share.
struct CsvPlan {
  ReadOptions options;
  CsvLayout layout;
  std::vector<Field> guessed;
  RowBinding binding;
  std::vector<Dims> row_dims;  // Of each field.
};

class CsvParser {
 public:
  CsvParser(const CsvPlan& plan, TextBlock& block)
      : plan_(plan),
        layout_(plan.layout),
        block_(block),
        splitter_(layout_.separator, block.unescaped) {}

  absl::StatusOr<Rows> Parse() && {
    const int64_t size = std::ssize(block_.rows);
    for (size_t i = 0; i < plan_.row_dims.size(); ++i) {
      const BoundField& bound = plan_.binding.fields[i];
      KILN_ASSIGN_OR_RETURN(
          TensorFiller filler,
          TensorFiller::Create(bound.is_absent() ? DType::kU8 : bound.field->dtype,
                               plan_.row_dims[i], size, layout_.mark));
      fillers_.push_back(std::move(filler));
    }
    for (const int column : plan_.binding.others) {
      rows_.others.emplace_back(Column{layout_.names[column]}).cells.reserve(size);
    }
    all_utf8_ = IsUtf8(block_.text);
    for (int64_t i = 0; i < size; ++i) {
      const absl::Status status = AddRow(block_[i], block_.ends_file && i == size - 1);
      if (status.ok()) {
        rows_.numbers.push_back(block_.rows[i].line);
        ++rows_.count;
      } else {
        rows_.rejects.push_back(
            {block_.rows[i].line, std::string(status.message()), std::string(block_[i])});
      }
    }
    for (size_t i = 0; i < fillers_.size(); ++i) {
      rows_.fields.push_back(plan_.binding.fields[i].is_absent()
                                 ? Tensor()
                                 : std::move(fillers_[i]).Finish(rows_.count));
    }
    rows_.style = layout_.style;
    return std::move(rows_);
  }

 private:
  const std::vector<CsvCell>& cells() const { return splitter_.cells(); }

  absl::Status Blame(const absl::Status& status, size_t column) const {
    const bool named = column < layout_.names.size() && !layout_.names[column].empty();
    return named ? InColumn(layout_.names[column], status)
                 : Annotate(status, absl::StrCat("column ", column + 1));
  }

  absl::Status AddRow(absl::string_view row, bool is_last) {
    if (const absl::Status split = splitter_.Split(row); !split.ok()) {
      return Blame(split, cells().size());
    }
    KILN_RETURN_IF_ERROR(CheckCells());
    if (!plan_.options.own_output) KILN_RETURN_IF_ERROR(CheckIsData(row, is_last));
    for (size_t i = 0; i < fillers_.size(); ++i) {
      const BoundField& bound = plan_.binding.fields[i];
      KILN_RETURN_IF_ERROR(bound.builds_example() ? FillExample(bound, fillers_[i])
                                                  : Fill(bound, fillers_[i]));
    }
    for (size_t i = 0; i < rows_.others.size(); ++i) {
      rows_.others[i].cells.push_back(AsTyped(cells()[plan_.binding.others[i]]));
    }
    return absl::OkStatus();
  }

  absl::Status CheckCells() const {
    for (size_t i = 0; !all_utf8_ && i < cells().size(); ++i) {
      if (!IsUtf8(cells()[i].text)) return Blame(NotUtf8(), i);
    }
    const size_t width = layout_.names.size();
    size_t count = cells().size();
    while (count > width && count <= layout_.max_cells && cells()[count - 1].unpadded().empty())
      --count;
    if (count == width) return absl::OkStatus();
    if (count < width) {
      return Invalid("it has %d of the header's %d cells, and ends before column %s", count, width,
                     Quoted(layout_.names[count]));
    }
    return Invalid("it has %d cells, but the header has %d; a cell with %s in it needs quotes",
                   count, width, Quoted({&layout_.separator, 1}));
  }

  // Some rows are well formed, and yet scoring them would be a mistake.
  absl::Status CheckIsData(absl::string_view row, bool is_last) const {
    if (layout_.names.size() < 2) return absl::OkStatus();
    if (row == layout_.header) return Invalid("it repeats the header");
    if (is_last && IsTotal()) return Invalid("it looks like a total of the rows above it");
    if (absl::StrContains(row, '\n') && IsSeveralRows(row)) {
      return Invalid("a stray quote seems to join it to the rows below");
    }
    return absl::OkStatus();
  }

  bool IsTotal() const {
    const auto row = absl::MakeConstSpan(cells()).first(layout_.names.size());
    const auto is_empty = [](const CsvCell& cell) { return cell.unpadded().empty(); };
    const auto* first = std::ranges::find_if_not(row, is_empty);
    if (first == row.end() || std::ranges::none_of(row, is_empty)) return false;
    const std::string label = FoldName(absl::StripSuffix(first->unpadded(), ":"));
    return label == "total" || label == "totals" || label == "grandtotal" || label == "sum";
  }

  // Two stray quotes can pair up. Then each line, taken alone, has as many cells as the header.
  bool IsSeveralRows(absl::string_view row) const {
    constexpr size_t kTooManyForChance = 6;
    size_t separators = 0;
    for (const absl::string_view line : absl::StrSplit(row, '\n')) {
      const size_t count = std::ranges::count(line, layout_.separator);
      if (count + 1 != cells().size()) return false;
      separators += count;
    }
    return separators >= kTooManyForChance;
  }

  absl::string_view AsTyped(const CsvCell& cell) const {
    if (const auto& own = plan_.options.own_output) {
      return cell.text.substr(!own->verbatim && IsEscapedFormula(cell.text));
    }
    return layout_.spaced && !cell.quoted ? absl::StripPrefix(cell.text, " ") : cell.text;
  }

  absl::string_view AsString(const CsvCell& cell) {
    if (!plan_.options.own_output) return cell.unpadded();
    std::optional<std::string> bytes = BytesOfJson(cell.text);
    return bytes ? block_.unescaped.emplace_back(*std::move(bytes)) : AsTyped(cell);
  }

  absl::Status Fill(const BoundField& bound, TensorFiller& filler) {
    // Only cells without quotes are sure to lie in the block, with its padding.
    const auto plain = [cells = cells().data(), columns = bound.columns.data()](int64_t i) {
      return cells[columns[i]].quoted ? absl::string_view() : cells[columns[i]].text;
    };
    if (filler.SetPlainRow(rows_.count, plain)) return absl::OkStatus();
    const bool is_string = bound.field->dtype == DType::kString;
    for (size_t i = 0; i < bound.columns.size(); ++i) {
      const CsvCell& cell = cells()[bound.columns[i]];
      const absl::Status status =
          filler.Set(rows_.count, i, is_string ? AsString(cell) : cell.text);
      if (!status.ok()) return Blame(status, bound.columns[i]);
    }
    return absl::OkStatus();
  }

  absl::Status FillExample(const BoundField& bound, TensorFiller& filler) {
    ExampleWriter example;
    std::vector<absl::string_view> values;
    for (const BoundField& feature : bound.features) {
      values.clear();
      for (const int column : feature.columns) values.push_back(cells()[column].unpadded());
      // An empty cell is a missing value, which the model fills in or a list of any length lacks.
      const auto empty = std::ranges::count(values, "");
      if (feature.field->optional && empty == values.size()) continue;
      if (feature.field->shape.dims == Dims{-1}) std::erase(values, "");
      const absl::Status status = AddTextFeature(*feature.field, values, layout_.mark, example);
      const Field& field = *feature.field;
      KILN_RETURN_IF_ERROR(InColumn(field.columns.empty() ? field.name : field.columns, status));
    }
    std::string bytes;
    example.Finish(bytes);
    return filler.Set(rows_.count, 0, bytes);
  }

  const CsvPlan& plan_;
  const CsvLayout& layout_;
  TextBlock& block_;
  CsvSplitter splitter_;
  bool all_utf8_ = false;
  std::vector<TensorFiller> fillers_;
  Rows rows_;
};

std::vector<Field> GuessFeatures(const CsvLayout& layout, TextBlock& sample) {
  FeatureGuesser guesser;
  CsvSplitter splitter(layout.separator, sample.unescaped);
  for (size_t row = 0; row < sample.rows.size(); ++row) {
    if (sample.rows[row].line <= layout.start.row || !splitter.Split(sample[row]).ok()) continue;
    for (size_t i = 0; i < std::min(splitter.cells().size(), layout.names.size()); ++i) {
      guesser.See(layout.names[i], splitter.cells()[i].unpadded(), false, layout.mark);
    }
  }
  return std::move(guesser).Finish();
}

absl::Status CompletePlan(CsvPlan& plan, TextBlock& sample) {
  const std::vector<Field>& fields = plan.options.fields;
  KILN_ASSIGN_OR_RETURN(plan.layout, InferCsvLayout(sample, plan.options));
  if (std::ranges::any_of(fields, &Field::is_example)) {
    plan.guessed = GuessFeatures(plan.layout, sample);
  }
  KILN_ASSIGN_OR_RETURN(plan.binding,
                        BindRow(ColumnNames(plan.layout.names), fields, plan.guessed));
  for (const BoundField& bound : plan.binding.fields) {
    const int64_t count = bound.builds_example() ? 1 : std::ssize(bound.columns);
    KILN_ASSIGN_OR_RETURN(plan.row_dims.emplace_back(),
                          bound.is_absent() ? Dims{0} : FlatRowDims(*bound.field, count));
  }
  return absl::OkStatus();
}

absl::Status CheckPunctuation(const ReadOptions& options) {
  if (options.decimal && options.decimal != '.' && options.decimal != ',') {
    return Invalid(R"(--decimal takes "." or ",")");
  }
  const char separator = options.separator.value_or(',');
  if (separator == '"' || separator == '\n' || separator == '\r' || separator == '\0' ||
      !absl::ascii_isascii(separator)) {
    return Invalid("--separator takes an ASCII character other than a quote or a line end");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<RowReader>> OpenCsvRows(const RowInput& input,
                                                       const ReadOptions& options,
                                                       const FileAccess& files, RowCursor from) {
  KILN_RETURN_IF_ERROR(CheckPunctuation(options));
  KILN_ASSIGN_OR_RETURN(auto stream, ByteStream::OpenText(input.files[0], files, options.encoding));
  const bool tidy = !options.own_output;
  RowCutter cutter(
      std::move(stream),
      {options.separator ? std::string{*options.separator} : std::string(kCsvSeparators), tidy});
  KILN_ASSIGN_OR_RETURN(TextBlock sample, cutter.CutSample());
  if (sample.rows.empty()) return Invalid("%s is empty: it has not even a header", input.name);

  const auto plan = std::make_shared<CsvPlan>(CsvPlan{options});
  const absl::Status status = CompletePlan(*plan, sample);
  if (!status.ok()) return Annotate(status, input.name);
  const CsvLayout& layout = plan->layout;
  KILN_RETURN_IF_ERROR(cutter.Restart(from.offset > layout.start.offset ? from : layout.start,
                                      {std::string{layout.separator}, tidy}));
  return NewTextReader(std::move(cutter),
                       [plan](TextBlock& block) { return CsvParser(*plan, block).Parse(); });
}

}  // namespace kiln

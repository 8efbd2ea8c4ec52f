// The header is the first row that names the fields' columns and is about as full as the table. The
// rows above it are titles. The separator is the header's, and the numbers below it vote on the
// decimal mark.
#include "formats/rows/csv_layout.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "formats/rows/csv_cells.h"
#include "formats/rows/json_row.h"
#include "formats/rows/text_fields.h"
#include "formats/rows/text_rows.h"

namespace kiln {
namespace {

constexpr size_t kMaxTitleRows = 100;

struct Header {
  size_t row = 0;
  char separator = kNoSeparator;
  std::vector<std::string> names;
  bool spaced = false;
  RowBinding binding;
  absl::Status status;
};

bool IsFilled(const CsvCell& cell) { return !cell.unpadded().empty(); }

// Those of `allowed` that occur outside quotes, the commonest first.
std::string SeparatorsIn(absl::string_view row, absl::string_view allowed) {
  int counts[256] = {};
  bool quoted = false;
  for (const unsigned char c : row) {
    quoted ^= c == '"';
    counts[c] += !quoted;
  }
  std::string found(allowed);
  std::erase_if(found, [&](unsigned char c) { return counts[c] == 0; });
  std::ranges::stable_sort(found, std::greater(), [&](unsigned char c) { return counts[c]; });
  return found.empty() ? std::string{kNoSeparator} : found;
}

// Excel's first line, such as "sep=;".
std::optional<char> DeclaredSeparator(absl::string_view row) {
  absl::ConsumePrefix(&row, "\"");
  if (row.size() < 5 || !absl::StartsWithIgnoreCase(row, "sep=")) return std::nullopt;
  const bool bare = row.find_first_not_of(std::string{row[4], '"', ' '}, 5) == row.npos;
  return bare && !absl::ascii_isalnum(row[4]) && row[4] != '"' ? std::optional(row[4])
                                                               : std::nullopt;
}

class HeaderFinder {
 public:
  HeaderFinder(TextBlock& sample, const ReadOptions& options) : sample_(sample), options_(options) {
    const std::optional<char> declared =
        options.own_output ? std::nullopt : DeclaredSeparator(sample[0]);
    const std::optional<char> given = options.separator ? options.separator : declared;
    allowed_ = given ? std::string{*given} : std::string(kCsvSeparators);
    first_ = declared && sample.rows.size() > 1 ? 1 : 0;
    end_ = options.own_output ? 1 : std::min(sample.rows.size(), kMaxTitleRows);
  }

  // With no row that will do, it returns the likeliest, with what is wrong with it.
  Header Find() {
    std::vector<int64_t> fills;
    for (size_t row = first_; row < end_; ++row) {
      fills.push_back(Fill(row, SeparatorsIn(sample_[row], allowed_)[0]));
    }
    std::ranges::sort(fills);
    const int64_t usual = fills[fills.size() / 2];

    std::optional<Header> best;
    int best_score = -1;
    for (size_t row = first_; row < end_; ++row) {
      for (const char separator : SeparatorsIn(sample_[row], allowed_)) {
        Header header = Read(row, separator);
        // A name that is there twice is no less a sign of the header.
        const bool named = header.status.ok() || absl::IsInvalidArgument(header.status);
        const int score = 2 * named + (2 * Fill(row, separator) > usual);
        if (score == 3) return header;
        if (score <= best_score) continue;
        best = std::move(header);
        best_score = score;
      }
    }
    return *std::move(best);
  }

 private:
  int64_t Fill(size_t row, char separator) {
    CsvSplitter splitter(separator, sample_.unescaped);
    splitter.Split(sample_[row]).IgnoreError();
    return std::ranges::count_if(splitter.cells(), IsFilled);
  }

  Header Read(size_t row, char separator) {
    Header header{row, separator};
    CsvSplitter splitter(separator, sample_.unescaped);
    const absl::Status split = splitter.Split(sample_[row]);
    const std::vector<CsvCell>& cells = splitter.cells();
    if (!split.ok()) {
      header.status = absl::NotFoundError(
          absl::StrCat("column ", cells.size() + 1, " of the header: ", split.message()));
    } else if (cells.size() > kMaxCsvColumns) {
      header.status = Invalid("it has more than %d columns, the limit", kMaxCsvColumns);
    } else {
      for (const CsvCell& cell : cells) header.names.emplace_back(NameIn(cell));
      header.spaced =
          cells.size() > 1 &&
          std::all_of(cells.begin() + 1, cells.end(),
                      [](auto& c) { return c.quoted || absl::StartsWith(c.text, " "); }) &&
          absl::StrContains(sample_[row], std::string{separator, ' '});
      header.status = Bind(header);
    }
    return header;
  }

  absl::string_view NameIn(const CsvCell& cell) const {
    if (!options_.own_output) return cell.unpadded();
    return cell.text.substr(!options_.own_output->verbatim && IsEscapedFormula(cell.text));
  }

  absl::Status Bind(Header& header) const {
    const ColumnNames names(header.names);
    KILN_ASSIGN_OR_RETURN(header.binding, BindRow(names, options_.fields));
    return options_.own_output ? absl::OkStatus() : CheckUsesAColumn(names, header.binding);
  }

  TextBlock& sample_;
  const ReadOptions& options_;
  std::string allowed_;
  size_t first_;
  size_t end_;
};

void MarkNumbers(absl::Span<const BoundField> fields, std::vector<bool>& is_number) {
  for (const BoundField& bound : fields) {
    if (bound.builds_example() && bound.features.empty()) is_number.assign(is_number.size(), true);
    MarkNumbers(bound.features, is_number);
    if (bound.field->dtype == DType::kString) continue;
    for (const int column : bound.columns) is_number[column] = true;
  }
}

// What the rows below the header show.
struct Survey {
  size_t width = 0;  // Up to the last column with a name or a value.
  size_t usual_cells = 0;
  int field_commas = 0;  // How many more of the fields' numbers have a decimal comma than a point.
  int all_commas = 0;
};

Survey SurveyRows(TextBlock& sample, const Header& header) {
  Survey survey;
  std::vector<bool> is_number(header.names.size());
  MarkNumbers(header.binding.fields, is_number);
  std::vector<size_t> counts;
  CsvSplitter splitter(header.separator, sample.unescaped);
  for (size_t row = header.row; row < sample.rows.size(); ++row) {
    if (!splitter.Split(sample[row]).ok()) continue;
    if (row > header.row) counts.push_back(splitter.cells().size());
    for (size_t i = 0; i < std::min(splitter.cells().size(), is_number.size()); ++i) {
      if (IsFilled(splitter.cells()[i])) survey.width = std::max(survey.width, i + 1);
      const char shown = row == header.row ? 0 : DecimalShownBy(splitter.cells()[i].text);
      const int vote = (shown == ',') - (shown == '.');
      survey.all_commas += vote;
      if (is_number[i]) survey.field_commas += vote;
    }
  }
  std::ranges::sort(counts);
  if (!counts.empty()) survey.usual_cells = counts[(counts.size() - 1) / 2];
  return survey;
}

DecimalMark ChooseMark(const ReadOptions& options, char separator, const Survey& survey) {
  if (options.own_output) return DecimalMark::kEither;
  if (options.decimal) return options.decimal == ',' ? DecimalMark::kComma : DecimalMark::kPoint;
  if (survey.field_commas > 0) return DecimalMark::kComma;
  if (survey.field_commas < 0) return DecimalMark::kPoint;
  // Where commas separate cells, or would have if there were more, they are seldom decimal marks.
  return separator == ',' || separator == kNoSeparator ? DecimalMark::kLikelyPoint
                                                       : DecimalMark::kUnknown;
}

CsvStyle ChooseStyle(char separator, DecimalMark mark, const Survey& survey) {
  const bool comma =
      mark == DecimalMark::kComma || (mark == DecimalMark::kUnknown && survey.all_commas > 0);
  if (!absl::StrContains(kCsvSeparators, separator)) separator = comma ? ';' : ',';
  return {separator, comma ? ',' : '.'};
}

absl::Status Explain(const Header& header, absl::string_view text) {
  if (!IsUtf8(text) || absl::StrContains(text, '\0')) return NotUtf8();
  if (!absl::IsNotFound(header.status)) return header.status;
  const auto is_number = [](const std::string& name) { return PlainNumber(name, '.').has_value(); };
  absl::string_view hint;
  if (std::ranges::any_of(header.names, is_number)) hint = ". The file needs a header row";
  if (header.separator == kNoSeparator) hint = ". If it has more columns, give --separator";
  return Invalid("%s%s", header.status.message(), hint);
}

}  // namespace

absl::StatusOr<CsvLayout> InferCsvLayout(TextBlock& sample, const ReadOptions& options) {
  Header header = HeaderFinder(sample, options).Find();
  const TextBlock::Row& row = sample.rows[header.row];
  if (const absl::Status status = Explain(header, sample[header.row]); !status.ok()) {
    return Annotate(status, absl::StrCat("line ", row.line));
  }
  const Survey survey = SurveyRows(sample, header);
  const size_t max_cells = std::max(header.names.size(), survey.usual_cells);
  if (!options.own_output) header.names.resize(survey.width);
  const DecimalMark mark = ChooseMark(options, header.separator, survey);
  return CsvLayout{.start = row.after,
                   .header = std::string(sample[header.row]),
                   .names = std::move(header.names),
                   .max_cells = max_cells,
                   .separator = header.separator,
                   .spaced = header.spaced,
                   .mark = mark,
                   .style = ChooseStyle(header.separator, mark, survey)};
}

}  // namespace kiln

// Rows of users' files, on their way into a model and out of it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "base/shape.h"
#include "base/tensor.h"

namespace kiln {

enum class RowFormat : uint8_t { kNpy, kNpz, kTfRecord, kCsv, kJsonLines, kImages };

// As users spell it: npy, npz, tfrecord, csv, jsonl or images.
std::string Name(RowFormat format);
std::optional<RowFormat> ParseRowFormat(absl::string_view name);

// The shape of one row's value. The rank may be unknown, and an unknown extent is -1.
struct RowShape {
  std::optional<Dims> dims;

  bool Admits(DimSpan actual) const;
};

std::string Print(const RowShape& shape);  // "[?,3]", or "[...]" for unknown rank.

// A tensor to be filled from each row.
struct Field {
  std::string name;
  DType dtype = DType::kInvalid;
  RowShape shape;
  std::string columns;  // "a,b,c" or "I1..I13". Empty: the column called `name`.
  // A string that wants the whole row as a serialized tf.Example, unless it has a column.
  bool is_example = false;
  // The features that the model parses from that Example, where they are known.
  std::vector<Field> features;
  bool optional = false;  // It may have no column, and then gets no tensor.
};

// What a row holds besides its fields, kept as it was typed.
struct Column {
  enum class Kind : uint8_t {
    kText,     // `cells` are UTF-8.
    kJson,     // `cells` are JSON values.
    kFeature,  // `cells` are serialized tf.Features.
    kTensor,   // The first axis of `values` is the rows.
  };

  std::string name;
  Kind kind = Kind::kText;
  std::vector<absl::string_view> cells;  // One with null data is absent from its row.
  Tensor values;
};

struct Reject {
  int64_t row;         // As the user counts them: a line of a text file, or else from 1.
  std::string reason;  // Names the column, if one is at fault.
  std::string text;    // The row as typed, if it is text.
};

// How a CSV file is punctuated.
struct CsvStyle {
  char separator = ',';
  char decimal = '.';
};

struct Rows {
  int64_t count = 0;
  std::vector<Tensor> fields;           // One for each Field, with the rows along a first axis.
  std::vector<Column> others;           // In the file's order.
  std::vector<int64_t> numbers;         // Of each row, counted as in Reject.
  std::vector<Reject> rejects;          // In order. They are in none of the above.
  std::shared_ptr<const void> storage;  // What the cells point into.
  CsvStyle style;                       // The input's, to be handed on in WriteOptions.
};

// The rows that `keep` lists, in ascending order, and no rejects.
Rows SelectRows(const Rows& rows, absl::Span<const int64_t> keep);

}  // namespace kiln

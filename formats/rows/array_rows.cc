#include "formats/rows/array_rows.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "formats/npy.h"
#include "formats/rows/column_names.h"
#include "formats/rows/conversion.h"
#include "formats/rows/example_builder.h"
#include "formats/rows/npy_writer.h"
#include "formats/rows/stored_array.h"

namespace kiln {
namespace {

// "data/day1.ids.npy.gz" is "data/day1." and "ids".
struct ArrayFileName {
  explicit ArrayFileName(const std::string& path) {
    const std::filesystem::path whole = path;
    std::filesystem::path stem = whole.stem();
    if (absl::EqualsIgnoreCase(stem.extension().string(), ".npy")) stem = stem.stem();
    const std::string name = stem.string();
    const size_t start = name.rfind('.') + 1;
    prefix = (whole.parent_path() / name.substr(0, start)).string();
    column = name.substr(start);
    is_part = start > 0 && absl::StartsWith(name, "part-");
  }

  std::string prefix;
  std::string column;
  bool is_part;
};

// Files such as x_0.npy and x_1.npy are shards, though columns of those names would be one field.
bool IsNamedAmong(const Field& field, const ColumnNames& names) {
  if (!field.columns.empty()) return names.Bind(field).ok();
  const std::string wanted = FoldName(absl::StripSuffix(field.name, ":0"));
  return std::ranges::any_of(names.names(), [&](const std::string& name) {
    return FoldName(absl::StripSuffix(name, ":0")) == wanted;
  });
}

// An array, or one member of a structured array.
struct ArrayColumn {
  std::string name;
  int array;
  int64_t offset;        // Of a member.
  int64_t record_bytes;  // 0 for a whole array.
  NpyHeader layout;      // Of one row.
  bool passes = true;
};

struct FieldSource {
  std::vector<int> columns;
  TensorType row;  // No dtype if the field gets no tensor, or is an Example.
  std::optional<ExampleBuilder> example;
};

// What all the chunks of an input share.
struct ArrayBinding {
  std::string input;
  std::vector<ArrayColumn> columns;
  std::vector<FieldSource> fields;
};

std::vector<ArrayColumn> ListColumns(absl::Span<const StoredArray> arrays) {
  std::vector<ArrayColumn> columns;
  for (int i = 0; i < arrays.size(); ++i) {
    NpyHeader row = arrays[i].header();
    row.type.dims.erase(row.type.dims.begin());
    if (row.members.empty()) columns.push_back({arrays[i].name(), i, 0, 0, row});
    for (const NpyMember& member : row.members) {
      columns.push_back({member.name, i, member.offset, row.item_bytes, member.layout});
    }
  }
  return columns;
}

Dims WithoutOnes(Dims dims) {
  dims.erase(std::remove(dims.begin(), dims.end(), 1), dims.end());
  return dims;
}

// Rows may be flattened, given a shape if they are flat, and gain or lose axes of 1. Any other
// change, as from [3,224,224] to [224,224,3], would scramble them.
absl::StatusOr<Dims> FitRowDims(const Field& field, const Dims& dims) {
  if (field.shape.Admits(dims)) return dims;
  const Dims given = WithoutOnes(dims);
  const Dims wanted = WithoutOnes(*field.shape.dims);
  if (given.size() <= 1 || wanted.size() <= 1) return FlatRowDims(field, NumElements(dims));
  if (!RowShape{wanted}.Admits(given)) {
    return Invalid("input \"%s\" takes rows of %s, not %s", field.name, Print(field.shape),
                   Print(dims));
  }
  Dims fitted = *field.shape.dims;
  for (const int64_t* next = given.data(); int64_t& extent : fitted) {
    if (extent != 1) extent = *next++;
  }
  return fitted;
}

absl::StatusOr<TensorType> RowTypeOf(const Field& field, absl::Span<const int> sources,
                                     absl::Span<const ArrayColumn> columns) {
  const TensorType& first = columns[sources[0]].layout.type;
  TensorType row{field.dtype == DType::kInvalid ? first.dtype : field.dtype};
  int64_t width = 0;
  for (const int source : sources) {
    const ArrayColumn& column = columns[source];
    KILN_RETURN_IF_ERROR(
        InColumn(column.name, CheckConvertible(column.layout.type.dtype, row.dtype)));
    width += column.layout.type.size();
  }
  KILN_ASSIGN_OR_RETURN(
      row.dims, sources.size() == 1 ? FitRowDims(field, first.dims) : FlatRowDims(field, width));
  return row;
}

// The fields, bound to what their names alone would not find.
std::vector<Field> NameColumns(const ReadOptions& options, absl::Span<const ArrayColumn> columns) {
  std::vector<Field> fields = options.fields;
  if (options.own_output) {
    std::vector<std::string> names;
    for (const Field& field : fields) names.push_back(field.name);
    names = NpyFileStems(names);
    for (size_t i = 0; i < fields.size(); ++i) fields[i].columns = names[i];
    return fields;
  }
  if (columns.size() != 1) return fields;
  const ArrayColumn& lone = columns[0];
  const auto needed = std::ranges::count(fields, false, &Field::optional);
  for (Field& field : fields) {
    const bool is_only = fields.size() == 1 || (needed == 1 && !field.optional);
    if (!is_only || !field.columns.empty()) continue;
    // Bytes are taken for serialized Examples, unless they are named after a feature.
    const bool serialized = lone.layout.type.dtype == DType::kString && !lone.layout.utf32 &&
                            std::ranges::count(field.features, lone.name, &Field::name) == 0;
    if (!field.is_example || serialized) {
      field.columns = lone.name;
    } else if (field.features.size() == 1) {
      field.features[0].columns = lone.name;
    }
  }
  return fields;
}

absl::Status BindFields(const ReadOptions& options, ArrayBinding& binding) {
  std::vector<ArrayColumn>& columns = binding.columns;
  std::vector<std::string> names;
  std::vector<TensorType> rows;
  for (const ArrayColumn& column : columns) {
    names.push_back(column.name);
    rows.push_back(column.layout.type);
  }
  const ColumnNames index(std::move(names));
  for (const Field& field : NameColumns(options, columns)) {
    FieldSource& source = binding.fields.emplace_back();
    KILN_ASSIGN_OR_RETURN(source.columns, index.Bind(field));
    for (const int column : source.columns) columns[column].passes = false;
    if (!source.columns.empty()) {
      KILN_ASSIGN_OR_RETURN(source.row, RowTypeOf(field, source.columns, columns));
    } else if (field.is_example) {
      KILN_ASSIGN_OR_RETURN(source.example, ExampleBuilder::Create(field, index, rows));
      for (int i = 0; i < columns.size(); ++i) columns[i].passes &= !source.example->Consumes(i);
    } else if (!field.optional) {
      source.row.dtype = field.dtype;
      KILN_ASSIGN_OR_RETURN(source.row.dims, FlatRowDims(field, 0));
    }
  }
  return absl::OkStatus();
}

class ArrayChunk final : public RowChunk {
 public:
  ArrayChunk(std::shared_ptr<const ArrayBinding> binding, std::vector<StoredArray::Loader> loaders,
             int64_t first, int64_t count)
      : binding_(std::move(binding)), loaders_(std::move(loaders)), first_(first), count_(count) {}

  int64_t size() const override { return count_; }

  absl::StatusOr<Rows> Parse() override {
    std::vector<Tensor> items;
    for (const StoredArray::Loader& load : loaders_) {
      KILN_ASSIGN_OR_RETURN(items.emplace_back(), load());
    }
    const auto columns = std::make_shared<std::vector<Column>>();
    for (const ArrayColumn& column : binding_->columns) {
      absl::StatusOr<Tensor> values = Decode(column, items[column.array]);
      if (!values.ok()) return Annotate(InColumn(column.name, values.status()), binding_->input);
      columns->push_back({column.name, Column::Kind::kTensor, {}, *std::move(values)});
    }
    Rows rows = NumberedRows(first_, count_);
    RowFaults faults;
    for (const FieldSource& source : binding_->fields) {
      KILN_ASSIGN_OR_RETURN(rows.fields.emplace_back(), Fill(source, *columns, faults));
    }
    for (size_t i = 0; i < columns->size(); ++i) {
      const ArrayColumn& column = binding_->columns[i];
      if (!column.passes) {
        (*columns)[i] = {};  // Or the storage would keep a batch's input until it is written.
        continue;
      }
      const bool is_text = column.layout.utf32 && column.layout.type.dims.empty();
      rows.others.push_back(is_text ? AsText((*columns)[i]) : (*columns)[i]);
    }
    rows.storage = columns;
    return RejectFaults(std::move(rows), faults);
  }

 private:
  absl::StatusOr<Tensor> Decode(const ArrayColumn& column, const Tensor& items) const {
    NpyHeader header = column.layout;
    header.type.dims = Join({count_}, header.type.dims);
    if (column.record_bytes == 0) return DecodeNpyItems(items, header);
    const int64_t bytes = column.layout.type.size() * header.item_bytes;
    KILN_ASSIGN_OR_RETURN(Tensor member, Tensor::Allocate({DType::kU8, {count_, bytes}}));
    for (int64_t row = 0; row < count_; ++row) {
      std::memcpy(member.mutable_data() + row * bytes,
                  items.data() + row * column.record_bytes + column.offset, bytes);
    }
    return DecodeNpyItems(std::move(member), header);
  }

  absl::StatusOr<Tensor> Fill(const FieldSource& source, absl::Span<const Column> columns,
                              RowFaults& faults) const {
    if (source.example) return source.example->Build(count_, columns, faults);
    if (source.row.dtype == DType::kInvalid) return Tensor();
    const TensorType type{source.row.dtype, Join({count_}, source.row.dims)};
    if (source.columns.size() == 1 && columns[source.columns[0]].values.dtype() == type.dtype) {
      return columns[source.columns[0]].values.Reshaped(type.dims);
    }
    KILN_ASSIGN_OR_RETURN(TensorGatherer gatherer, TensorGatherer::Create(type));
    const int64_t stride = source.row.size();
    int64_t at = 0;
    for (const int index : source.columns) {
      const Column& column = columns[index];
      const int64_t width = column.values.size() / count_;
      for (int64_t row = 0; row < count_; ++row) {
        const absl::Status status =
            gatherer.Put(row * stride + at, column.values, row * width, width);
        if (!status.ok()) faults.try_emplace(row, InColumn(column.name, status).message());
      }
      at += width;
    }
    return std::move(gatherer).Finish();
  }

  Column AsText(const Column& strings) const {
    Column text{strings.name, Column::Kind::kText};
    for (int64_t row = 0; row < count_; ++row) text.cells.push_back(strings.values.StringAt(row));
    return text;
  }

  const std::shared_ptr<const ArrayBinding> binding_;
  const std::vector<StoredArray::Loader> loaders_;
  const int64_t first_;
  const int64_t count_;
};

class ArrayReader final : public RowReader {
 public:
  ArrayReader(std::vector<StoredArray> arrays, ArrayBinding binding, int64_t next)
      : arrays_(std::move(arrays)),
        binding_(std::make_shared<ArrayBinding>(std::move(binding))),
        rows_(arrays_[0].rows()),
        next_(next) {}

  absl::StatusOr<std::unique_ptr<RowChunk>> Next(int64_t count) override {
    count = std::min(count, rows_ - next_);
    if (count <= 0) return nullptr;
    std::vector<StoredArray::Loader> loaders;
    for (StoredArray& array : arrays_) {
      KILN_ASSIGN_OR_RETURN(loaders.emplace_back(), array.Take(next_, count));
    }
    next_ += count;
    return std::make_unique<ArrayChunk>(binding_, std::move(loaders), next_ - count, count);
  }

  RowCursor cursor() const override { return {next_, next_}; }
  double fraction() const override {
    return next_ >= rows_ ? 1 : static_cast<double>(next_) / static_cast<double>(rows_);
  }

 private:
  std::vector<StoredArray> arrays_;
  const std::shared_ptr<const ArrayBinding> binding_;
  const int64_t rows_;
  int64_t next_;
};

absl::StatusOr<std::vector<StoredArray>> OpenArrays(const RowInput& input,
                                                    const FileAccess& files) {
  if (input.format == RowFormat::kNpz) return StoredArray::OpenNpz(input.files[0], files);
  std::vector<StoredArray> arrays;
  for (const std::string& path : input.files) {
    KILN_ASSIGN_OR_RETURN(arrays.emplace_back(),
                          StoredArray::OpenNpy(path, ArrayFileName(path).column, files));
  }
  return arrays;
}

}  // namespace

std::vector<RowInput> GroupArrayFiles(absl::Span<const std::string> paths,
                                      absl::Span<const Field> fields) {
  struct Siblings {
    std::vector<std::string> columns;
    std::optional<bool> joined;
    std::optional<size_t> input;
  };
  absl::flat_hash_map<std::string, Siblings> by_prefix;
  for (const std::string& path : paths) {
    ArrayFileName name(path);
    by_prefix[name.prefix].columns.push_back(std::move(name.column));
  }
  const auto binds = [&](const ColumnNames& names) {
    const auto is_named = [&](const Field& field) { return IsNamedAmong(field, names); };
    return std::ranges::any_of(fields, [&](const Field& field) {
      return is_named(field) || std::ranges::any_of(field.features, is_named);
    });
  };
  std::vector<RowInput> inputs;
  for (const std::string& path : paths) {
    const ArrayFileName name(path);
    Siblings& siblings = by_prefix[name.prefix];
    if (!siblings.joined) siblings.joined = name.is_part || binds(ColumnNames(siblings.columns));
    if (!*siblings.joined || siblings.columns.size() == 1) {
      inputs.push_back({path, RowFormat::kNpy, {path}});
      continue;
    }
    if (!siblings.input) {
      siblings.input = inputs.size();
      inputs.push_back({name.prefix + "*.npy", RowFormat::kNpy});
    }
    inputs[*siblings.input].files.push_back(path);
  }
  return inputs;
}

absl::StatusOr<std::unique_ptr<RowReader>> OpenArrayRows(const RowInput& input,
                                                         const ReadOptions& options,
                                                         const FileAccess& files, RowCursor from) {
  KILN_ASSIGN_OR_RETURN(std::vector<StoredArray> arrays, OpenArrays(input, files));
  for (const StoredArray& array : arrays) {
    if (array.rows() == arrays[0].rows()) continue;
    return Invalid(
        R"(%s: arrays that are read side by side need as many rows, but "%s" has %d and )"
        R"("%s" has %d)",
        input.name, arrays[0].name(), arrays[0].rows(), array.name(), array.rows());
  }
  ArrayBinding binding{input.name, ListColumns(arrays)};
  if (const absl::Status status = BindFields(options, binding); !status.ok()) {
    return Annotate(status, input.name);
  }
  return std::make_unique<ArrayReader>(std::move(arrays), std::move(binding), from.row);
}

}  // namespace kiln

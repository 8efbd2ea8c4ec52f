// Hash tables. The first versions of these ops pass a table as a reference, and V2 as a resource.
#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/memory.h"
#include "compiler/ops/host_context.h"
#include "compiler/ops/lookup_table.h"

namespace kiln {
namespace {

absl::StatusOr<LookupTable::Buckets> BucketsOf(const HostContext& op) {
  LookupTable::Buckets buckets{op.Input(0), op.Input(1), op.Int("initial_num_buckets"),
                               op.Float("max_load_factor")};
  if (buckets.empty_key.dims() != buckets.deleted_key.dims() ||
      Identical(buckets.empty_key, buckets.deleted_key)) {
    return Invalid("expected an empty_key and a deleted_key that differ but have the same shape");
  }
  if (buckets.initial_count < 4 ||
      !std::has_single_bit(static_cast<uint64_t>(buckets.initial_count))) {
    return Invalid("expected initial_num_buckets to be a power of 2 from 4 on, got %d",
                   buckets.initial_count);
  }
  if (std::isnan(buckets.max_load) || buckets.max_load <= 0 || buckets.max_load >= 1) {
    return Invalid("expected max_load_factor between 0 and 1, got %g", buckets.max_load);
  }
  return buckets;
}

enum class Form : uint8_t { kFixed, kMutable, kOfVectors, kDense };

absl::StatusOr<LookupTable::Options> OptionsOf(const HostContext& op, Form form) {
  LookupTable::Options options{
      op.node().name, {op.Type("key_dtype")}, {op.Type("value_dtype")}, form != Form::kFixed};
  if (form == Form::kOfVectors || form == Form::kDense) {
    const auto& shape = op.Get<PartialShape>("value_shape");
    options.value.dims = shape.dims.value_or(Dims());
    KILN_RETURN_IF_ERROR(ValidateDims(options.value.dims));
    KILN_RETURN_IF_ERROR(
        CheckRank("a value", form == Form::kDense ? MaxRank(1) : Rank(1), options.value));
  }
  if (form == Form::kDense) {
    KILN_ASSIGN_OR_RETURN(options.buckets, BucketsOf(op));
    options.key.dims = op.Input(0).dims();
  }
  return options;
}

// A table is anonymous and new on every run, or named in the store, or its node's own.
std::shared_ptr<Object> FindOrMakeTable(const HostContext& op, LookupTable::Options options) {
  if (!op.HasAttr("shared_name")) return std::make_shared<LookupTable>(std::move(options));
  if (!op.String("shared_name").empty()) {
    options.name = op.String("shared_name");
  } else if (!op.Bool("use_node_name_sharing")) {
    return op.State<LookupTable>(options);
  }
  return op.runtime().resources().GetOrMake(op.String("container"), "_table/" + options.name,
                                            [&] { return std::make_shared<LookupTable>(options); });
}

template <Form kForm>
absl::Status RunTable(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const LookupTable::Options wanted, OptionsOf(op, kForm));
  const std::shared_ptr<Object> object = FindOrMakeTable(op, wanted);
  const auto* table = dynamic_cast<const LookupTable*>(object.get());
  if (table == nullptr || table->options().key.dtype != wanted.key.dtype ||
      table->options().value.dtype != wanted.value.dtype) {
    return Invalid("%s exists already, with other types", object->Describe());
  }
  return op.Output(0, Tensor::FromObject(DType::kResource, object));
}

absl::Status RunFind(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const LookupTable* table, op.ObjectInput<LookupTable>(0));
  KILN_ASSIGN_OR_RETURN(Tensor values, table->Find(op.Input(1), op.Input(2)));
  return op.Output(0, std::move(values));
}

absl::Status RunInsert(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(LookupTable * table, op.ObjectInput<LookupTable>(0));
  return table->Insert(op.Input(1), op.Input(2));
}

absl::Status RunRemove(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(LookupTable * table, op.ObjectInput<LookupTable>(0));
  return table->Remove(op.Input(1));
}

absl::Status RunImport(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(LookupTable * table, op.ObjectInput<LookupTable>(0));
  return table->Import(op.Input(1), op.Input(2));
}

absl::Status RunExport(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const LookupTable* table, op.ObjectInput<LookupTable>(0));
  KILN_ASSIGN_OR_RETURN(const auto contents, table->Export());
  return op.Outputs({contents.first, contents.second});
}

absl::Status RunSize(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const LookupTable* table, op.ObjectInput<LookupTable>(0));
  return op.Output(0, Tensor::FromInts({DType::kI64}, {table->size()}));
}

absl::StatusOr<LookupTable*> ImmutableTableInput(const HostContext& op) {
  KILN_ASSIGN_OR_RETURN(LookupTable * table, op.ObjectInput<LookupTable>(0));
  if (!table->options().is_mutable) return table;
  return Invalid("expected an immutable table, got %s", table->Describe());
}

absl::Status RunInitialize(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(LookupTable * table, ImmutableTableInput(op));
  return table->Import(op.Input(1), op.Input(2));
}

// The keys or the values that a vocabulary file gives.
class VocabularyColumn {
 public:
  static constexpr int64_t kLineNumber = -1;
  static constexpr int64_t kWholeLine = -2;

  // `source` is one of the above, or the number of a field.
  VocabularyColumn(DType dtype, int64_t source, int64_t offset)
      : dtype_(dtype), source_(source), offset_(offset) {}

  absl::Status Validate() const {
    if (source_ >= 0 || (source_ == kLineNumber && dtype_ == DType::kI64) ||
        (source_ == kWholeLine && (IsInteger(dtype_) || dtype_ == DType::kString))) {
      return absl::OkStatus();
    }
    return Invalid("index %d cannot give %s", source_, Name(dtype_));
  }

  absl::Status Add(int64_t number, absl::string_view line, char delimiter) {
    if (source_ == kLineNumber) return AddInteger(number, offset_);
    if (source_ == kWholeLine) return Parse(line);
    const std::vector<absl::string_view> fields = absl::StrSplit(line, delimiter);
    if (source_ < std::ssize(fields)) return Parse(fields[source_]);
    return Invalid("expected a field number %d, got %d fields", source_, fields.size());
  }

  Tensor Finish(int64_t count) && {
    if (dtype_ == DType::kString) return Tensor::FromStrings({count}, std::move(strings_));
    return IsFloat(dtype_) ? Tensor::FromDoubles({dtype_, {count}}, reals_)
                           : Tensor::FromInts({dtype_, {count}}, integers_);
  }

 private:
  absl::Status AddInteger(int64_t value, int64_t offset) {
    integers_.push_back(static_cast<int64_t>(static_cast<uint64_t>(value) + offset));
    return absl::OkStatus();
  }

  absl::Status Parse(absl::string_view text) {
    int32_t narrow = 0;
    int64_t wide = 0;
    // TensorFlow adds the offset to a field only if it is an int32.
    if (dtype_ == DType::kI32 && absl::SimpleAtoi(text, &narrow))
      return AddInteger(narrow, offset_);
    if (dtype_ == DType::kI64 && absl::SimpleAtoi(text, &wide)) return AddInteger(wide, 0);
    if (IsFloat(dtype_) && absl::SimpleAtod(text, &reals_.emplace_back())) return absl::OkStatus();
    if (dtype_ != DType::kString) {
      return Invalid("expected %s, got \"%s\"", Name(dtype_), absl::CEscape(text.substr(0, 40)));
    }
    strings_.emplace_back(text);
    return absl::OkStatus();
  }

  const DType dtype_;
  const int64_t source_;
  const int64_t offset_;
  std::vector<std::string> strings_;
  std::vector<int64_t> integers_;
  std::vector<double> reals_;
};

absl::StatusOr<std::ifstream> OpenVocabulary(const HostContext& op, absl::string_view name) {
  if (name.empty()) return Invalid("expected a filename");
  KILN_ASSIGN_OR_RETURN(const std::filesystem::path path,
                        op.runtime().files().Resolve(name, FileAccess::kRead));
  std::error_code error;
  const uintmax_t bytes = std::filesystem::file_size(path, error);  // Refuses pipes and folders.
  if (error) return absl::NotFoundError(error.message());
  constexpr int64_t kGrowthInATable = 64;  // For the shortest lines.
  if (const int64_t limit = MaxAllocationBytes() / kGrowthInATable; bytes > limit) {
    return absl::ResourceExhaustedError(absl::StrCat("it is over the limit of ", limit, " bytes"));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::PermissionDeniedError("it cannot be opened");
  return file;
}

absl::Status ReadVocabulary(const HostContext& op, absl::string_view name, LookupTable& table) {
  constexpr int64_t kAllLines = -1;
  const int64_t wanted = op.Int("vocab_size");
  const std::string& delimiter = op.String("delimiter");
  if (delimiter.size() != 1) return Invalid("expected a delimiter of one character");
  VocabularyColumn keys(table.options().key.dtype, op.Int("key_index"), op.Int("offset"));
  VocabularyColumn values(table.options().value.dtype, op.Int("value_index"), op.Int("offset"));
  KILN_RETURN_IF_ERROR(keys.Validate());
  KILN_RETURN_IF_ERROR(values.Validate());
  KILN_ASSIGN_OR_RETURN(std::ifstream file, OpenVocabulary(op, name));
  if (table.is_initialized()) return absl::OkStatus();

  int64_t count = 0;
  for (std::string line; count != wanted && std::getline(file, line); ++count) {
    if (count % 65536 == 0) KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    std::erase(line, '\r');
    if (line.empty() && file.eof()) break;
    absl::Status status = line.empty() ? Invalid("it is empty") : absl::OkStatus();
    status.Update(keys.Add(count, line, delimiter[0]));
    status.Update(values.Add(count, line, delimiter[0]));
    if (!status.ok()) return Annotate(status, absl::StrCat("line ", count + 1));
  }
  if (file.bad()) return absl::DataLossError("it could not be read to its end");
  if (wanted != kAllLines && count != wanted) {
    return Invalid("expected a vocab_size of %d lines, got %d", wanted, count);
  }
  return table.Import(std::move(keys).Finish(count), std::move(values).Finish(count));
}

absl::Status RunInitializeFromFile(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(LookupTable * table, ImmutableTableInput(op));
  const absl::string_view name = op.Input(1).StringAt(0);
  const absl::Status status = ReadVocabulary(op, name, *table);
  return status.ok() ? status : Annotate(status, absl::CEscape(name));
}

#define KILN_KEYS "{index, string}"
#define KILN_VALUES "{numeric, bool, string}"
#define KILN_TYPES "key_dtype: " KILN_KEYS "; value_dtype: " KILN_VALUES
#define KILN_NAMING \
  "; container: string = ''; shared_name: string = ''; use_node_name_sharing: bool = false"
#define KILN_SHAPE "; value_shape: shape = ?"
#define KILN_BUCKETS KILN_SHAPE "; initial_num_buckets: int = 131072; max_load_factor: float = 0.8"
#define KILN_V1 "ref table_handle: string"
#define KILN_V2 "table_handle: resource"
#define KILN_SPECIAL_KEYS "empty_key: key_dtype rank 0-1, deleted_key: key_dtype -> "
#define KILN_FIND ", keys: Tin, default_value: Tout -> values: Tout"
#define KILN_PAIRS ", keys: Tin, values: Tout ->"
#define KILN_LISTS ", keys: Tkey rank 1, values: Tval rank 1 ->"
#define KILN_FILE ", filename: string rank 0 ->"

constexpr char kInOut[] = "Tin: " KILN_KEYS "; Tout: " KILN_VALUES;
constexpr char kKeyVal[] = "Tkey: " KILN_KEYS "; Tval: " KILN_VALUES;
constexpr char kKeysValues[] = "Tkeys: " KILN_KEYS "; Tvalues: " KILN_VALUES;
constexpr char kFileAttrs[] =
    "key_index: int; value_index: int; vocab_size: int = -1; delimiter: string = '\t'; "
    "offset: int = 0";

constexpr OpDef kOps[] = {
    {"HashTable", "-> " KILN_V1, KILN_TYPES KILN_NAMING, RunTable<Form::kFixed>, kStateful},
    {"HashTableV2", "-> " KILN_V2, KILN_TYPES KILN_NAMING, RunTable<Form::kFixed>, kStateful},
    {"AnonymousHashTable", "-> " KILN_V2, KILN_TYPES, RunTable<Form::kFixed>},
    {"MutableHashTable", "-> " KILN_V1, KILN_TYPES KILN_NAMING, RunTable<Form::kMutable>,
     kStateful},
    {"MutableHashTableV2", "-> " KILN_V2, KILN_TYPES KILN_NAMING, RunTable<Form::kMutable>,
     kStateful},
    {"AnonymousMutableHashTable", "-> " KILN_V2, KILN_TYPES, RunTable<Form::kMutable>},
    {"MutableHashTableOfTensors", "-> " KILN_V1, KILN_TYPES KILN_NAMING KILN_SHAPE,
     RunTable<Form::kOfVectors>, kStateful},
    {"MutableHashTableOfTensorsV2", "-> " KILN_V2, KILN_TYPES KILN_NAMING KILN_SHAPE,
     RunTable<Form::kOfVectors>, kStateful},
    {"AnonymousMutableHashTableOfTensors", "-> " KILN_V2, KILN_TYPES KILN_SHAPE,
     RunTable<Form::kOfVectors>},
    {"MutableDenseHashTableV2", KILN_SPECIAL_KEYS KILN_V2, KILN_TYPES KILN_NAMING KILN_BUCKETS,
     RunTable<Form::kDense>, kStateful},
    {"AnonymousMutableDenseHashTable", KILN_SPECIAL_KEYS KILN_V2, KILN_TYPES KILN_BUCKETS,
     RunTable<Form::kDense>},
    {"LookupTableFind", KILN_V1 KILN_FIND, kInOut, RunFind},
    {"LookupTableFindV2", KILN_V2 KILN_FIND, kInOut, RunFind},
    {"LookupTableInsert", KILN_V1 KILN_PAIRS, kInOut, RunInsert, kStateful},
    {"LookupTableInsertV2", KILN_V2 KILN_PAIRS, kInOut, RunInsert, kStateful},
    {"LookupTableRemoveV2", KILN_V2 ", keys: Tin ->", "Tin: " KILN_KEYS, RunRemove, kStateful},
    {"LookupTableImport", KILN_V1 KILN_PAIRS, kInOut, RunImport, kStateful},
    {"LookupTableImportV2", KILN_V2 KILN_PAIRS, kInOut, RunImport, kStateful},
    {"LookupTableExport", KILN_V1 " -> keys: Tkeys, values: Tvalues", kKeysValues, RunExport},
    {"LookupTableExportV2", KILN_V2 " -> keys: Tkeys, values: Tvalues", kKeysValues, RunExport},
    {"LookupTableSize", KILN_V1 " -> size: int64", "", RunSize},
    {"LookupTableSizeV2", KILN_V2 " -> size: int64", "", RunSize},
    {"InitializeTable", KILN_V1 KILN_LISTS, kKeyVal, RunInitialize, kStateful},
    {"InitializeTableV2", KILN_V2 KILN_LISTS, kKeyVal, RunInitialize, kStateful},
    {"InitializeTableFromTextFile", KILN_V1 KILN_FILE, kFileAttrs, RunInitializeFromFile,
     kStateful},
    {"InitializeTableFromTextFileV2", KILN_V2 KILN_FILE, kFileAttrs, RunInitializeFromFile,
     kStateful},
};

}  // namespace

OpTable TableOps() { return kOps; }

}  // namespace kiln

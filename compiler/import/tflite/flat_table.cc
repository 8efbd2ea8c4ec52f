#include "compiler/import/tflite/flat_table.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr uint64_t kTableBytes = 16;  // The least that one takes, with its place in a list.

const uint8_t* StartOf(absl::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

}  // namespace

// A larger model keeps its weights after the FlatBuffer.
FlatFile::FlatFile(absl::string_view bytes)
    : bytes_(bytes),
      allowance_(8 * bytes.size() + (1 << 16)),
      verifier_(StartOf(bytes), std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1),
                /*max_depth=*/2, /*max_tables=*/UINT32_MAX) {}

FlatTable FlatFile::Root() {
  const size_t offset = verifier_.VerifyOffset(0);
  if (!Check(offset != 0)) return {};
  return {*this, reinterpret_cast<const flatbuffers::Table*>(StartOf(bytes_) + offset)};
}

FlatTable::FlatTable(FlatFile& file, const flatbuffers::Table* table) : file_(&file) {
  if (table == nullptr || !file.Spend(kTableBytes)) return;
  if (file.Check(table->VerifyTableStart(file.verifier_) && file.verifier_.EndTable()))
    table_ = table;
}

FlatTable FlatTable::Table(int field) const {
  if (!HasOffset(field)) return {};
  return {*file_, table_->GetPointer<const flatbuffers::Table*>(Slot(field))};
}

std::vector<FlatTable> FlatTable::Tables(int field) const {
  const auto* vector = VectorAt<flatbuffers::Offset<flatbuffers::Table>>(field);
  std::vector<FlatTable> tables;
  for (flatbuffers::uoffset_t i = 0; vector != nullptr && i < vector->size() && file_->ok(); ++i) {
    tables.emplace_back(*file_, vector->Get(i));
  }
  return tables;
}

}  // namespace kiln

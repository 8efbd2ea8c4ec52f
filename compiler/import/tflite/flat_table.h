// Reads a FlatBuffer by field numbers, verifying each part before it is touched.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "absl/strings/string_view.h"
#include "flatbuffers/flatbuffers.h"

namespace kiln {

class FlatTable;

// After a part has failed verification, reads give defaults and empty lists. Parts may be shared,
// so a small file could read as a huge one: it also fails after several times its own size.
class FlatFile {
 public:
  explicit FlatFile(absl::string_view bytes);  // They must outlive this, and be aligned to 8.

  bool ok() const { return ok_; }
  absl::string_view bytes() const { return bytes_; }
  FlatTable Root();

  // Accounts for `bytes` that were read. Returns ok().
  bool Spend(uint64_t bytes) { return Check((spent_ += bytes) <= allowance_); }

 private:
  friend class FlatTable;

  bool Check(bool verified) { return ok_ = ok_ && verified; }

  const absl::string_view bytes_;
  const uint64_t allowance_;
  flatbuffers::Verifier verifier_;
  uint64_t spent_ = 0;
  bool ok_ = true;
};

// One that is absent has no fields.
class FlatTable {
 public:
  FlatTable() = default;
  FlatTable(FlatFile& file, const flatbuffers::Table* table);

  bool is_present() const { return table_ != nullptr; }

  template <typename T>
  T Get(int field, T otherwise = 0) const {
    const bool readable = is_present() && file_->Check(table_->VerifyField<T>(
                                              file_->verifier_, Slot(field), sizeof(T)));
    return readable ? table_->GetField<T>(Slot(field), otherwise) : otherwise;
  }
  bool Flag(int field) const { return Get<uint8_t>(field) != 0; }

  // Of a string, or of a vector of T.
  template <typename T = uint8_t>
  absl::string_view Bytes(int field) const {
    const auto* vector = VectorAt<T>(field);
    if (vector == nullptr) return {};
    return {reinterpret_cast<const char*>(vector->Data()), vector->size() * sizeof(T)};
  }

  template <typename T, typename Wide = T>
  std::vector<Wide> List(int field) const {
    const absl::string_view bytes = Bytes<T>(field);
    std::vector<Wide> values;
    for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
      T value;
      std::memcpy(&value, &bytes[at], sizeof value);
      values.push_back(value);
    }
    return values;
  }

  FlatTable Table(int field) const;
  std::vector<FlatTable> Tables(int field) const;

 private:
  static flatbuffers::voffset_t Slot(int field) { return flatbuffers::FieldIndexToOffset(field); }

  bool HasOffset(int field) const {
    return is_present() && file_->Check(table_->VerifyOffset(file_->verifier_, Slot(field)));
  }

  template <typename T>
  const flatbuffers::Vector<T>* VectorAt(int field) const {
    const auto* vector =
        HasOffset(field) ? table_->GetPointer<const flatbuffers::Vector<T>*>(Slot(field)) : nullptr;
    const bool readable = vector != nullptr &&
                          file_->Check(file_->verifier_.VerifyVector(vector)) &&
                          file_->Spend(vector->size() * sizeof(T));
    return readable ? vector : nullptr;
  }

  FlatFile* file_ = nullptr;
  const flatbuffers::Table* table_ = nullptr;
};

}  // namespace kiln

//     table:   data blocks, metaindex block, index block, footer
//     footer:  handles of the metaindex and the index, padding to 40 bytes, magic number
//     handle:  varint offset, varint size; the index's values are the data blocks' handles
//     block:   entries, uint32 restart offsets, their count | compression byte, masked CRC
//     entry:   varints for key bytes shared with the last key, new key bytes and value bytes; bytes
//
// LevelDB's own reader is not used because it allocates whatever size a damaged footer gives.
#include "formats/sorted_table.h"

#include <snappy.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "formats/byte_coding.h"
#include "formats/crc32c.h"

namespace kiln {
namespace {

constexpr uint64_t kMagic = 0xdb4775248b80fb57;
constexpr size_t kFooterHandleBytes = 40;
constexpr char kPlain = 0;
constexpr char kSnappy = 1;

class TableDecoder {
 public:
  explicit TableDecoder(absl::string_view blocks) : blocks_(blocks) {}

  // Adds the entries of the block that `handle` starts with.
  absl::Status AddBlock(absl::string_view handle, SortedTable& table) {
    KILN_ASSIGN_OR_RETURN(const std::string block, Unpack(handle));
    KILN_ASSIGN_OR_RETURN(ByteCursor entries, EntriesOf(block));
    std::string key;
    while (!entries.rest().empty()) {
      const uint64_t shared = entries.Varint();
      const uint64_t fresh = entries.Varint();
      const uint64_t value_bytes = entries.Varint();
      if (shared > key.size()) return Malformed();
      key.resize(shared);
      absl::StrAppend(&key, entries.Bytes(fresh));
      const absl::string_view value = entries.Bytes(value_bytes);
      if (!entries.ok() || (!table.empty() && key <= table.rbegin()->first)) return Malformed();
      KILN_RETURN_IF_ERROR(Charge(sizeof(SortedTable::value_type) + key.size()));
      table.emplace_hint(table.end(), key, value);
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status Malformed() { return absl::DataLossError("a block is malformed"); }

  static absl::StatusOr<ByteCursor> EntriesOf(absl::string_view block) {
    constexpr size_t kWord = sizeof(uint32_t);
    if (block.size() < kWord) return Malformed();
    const size_t restarts = ByteCursor(block.substr(block.size() - kWord)).Word<uint32_t>();
    if (restarts >= block.size() / kWord) return Malformed();
    return ByteCursor(block.substr(0, block.size() - kWord * (restarts + 1)));
  }

  absl::Status Charge(size_t bytes) {
    budget_ -= static_cast<int64_t>(bytes);
    return budget_ >= 0 ? absl::OkStatus() : absl::DataLossError("it unpacks to more than 1 GiB");
  }

  absl::StatusOr<std::string> Unpack(absl::string_view handle) {
    ByteCursor numbers(handle);
    ByteCursor file(blocks_);
    file.Bytes(numbers.Varint());
    const absl::string_view stored = file.Bytes(numbers.Varint());
    const char compression = file.Word<char>();
    const auto crc = file.Word<uint32_t>();
    if (!numbers.ok() || !file.ok()) return absl::DataLossError("a block lies past its end");
    if (MaskCrc(Crc32c(BytesOf(compression), Crc32c(stored))) != crc) {
      return absl::DataLossError("a block does not match its checksum");
    }
    KILN_RETURN_IF_ERROR(Charge(stored.size()));
    if (compression == kPlain) return std::string(stored);
    size_t size = 0;
    if (compression != kSnappy ||
        !snappy::GetUncompressedLength(stored.data(), stored.size(), &size)) {
      return Malformed();
    }
    KILN_RETURN_IF_ERROR(Charge(size));
    std::string block;
    if (!snappy::Uncompress(stored.data(), stored.size(), &block)) return Malformed();
    return block;
  }

  const absl::string_view blocks_;
  int64_t budget_ = kMaxTableBytes;
};

// Appends a block in which every entry is a restart, and returns its handle.
std::string AppendBlock(const SortedTable& entries, std::string& file) {
  const size_t start = file.size();
  std::string restarts;
  for (const auto& [key, value] : entries) {
    AppendWord<uint32_t>(file.size() - start, restarts);
    for (const size_t size : {size_t{0}, key.size(), value.size()}) AppendVarint(size, file);
    absl::StrAppend(&file, key, value);
  }
  if (entries.empty()) AppendWord<uint32_t>(0, restarts);
  file += restarts;
  AppendWord<uint32_t>(restarts.size() / sizeof(uint32_t), file);

  std::string handle;
  AppendVarint(start, handle);
  AppendVarint(file.size() - start, handle);
  file += kPlain;
  AppendWord(MaskCrc(Crc32c(absl::string_view(file).substr(start))), file);
  return handle;
}

}  // namespace

absl::StatusOr<SortedTable> DecodeTable(absl::string_view file) {
  constexpr size_t kFooterBytes = kFooterHandleBytes + sizeof kMagic;
  if (file.size() < kFooterBytes || file.substr(file.size() - sizeof kMagic) != BytesOf(kMagic)) {
    return absl::DataLossError("it is truncated, or another kind of file");
  }
  TableDecoder decoder(file.substr(0, file.size() - kFooterBytes));
  ByteCursor footer(file.substr(file.size() - kFooterBytes, kFooterHandleBytes));
  footer.Varint();  // The metaindex only locates filters.
  footer.Varint();
  SortedTable index;
  KILN_RETURN_IF_ERROR(decoder.AddBlock(footer.rest(), index));
  SortedTable table;
  for (const auto& [last_key, handle] : index)
    KILN_RETURN_IF_ERROR(decoder.AddBlock(handle, table));
  return table;
}

std::string EncodeTable(const SortedTable& table) {
  std::string file;
  SortedTable index;
  if (!table.empty()) index[table.rbegin()->first] = AppendBlock(table, file);
  std::string footer = AppendBlock({}, file);
  footer += AppendBlock(index, file);
  footer.resize(kFooterHandleBytes);
  AppendWord(kMagic, footer);
  return file + footer;
}

}  // namespace kiln

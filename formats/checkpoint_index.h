// What reading and writing checkpoints share.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file_access.h"
#include "formats/sorted_table.h"
#include "proto/checkpoint.pb.h"

namespace kiln {

inline constexpr int kMaxShards = 99999;

struct CheckpointIndex {
  int num_shards = 0;
  SortedTable entries;  // Of serialized BundleEntryProtos.
};

std::string IndexPath(const std::string& prefix);
std::string ShardPath(const std::string& prefix, int shard, int num_shards);

absl::StatusOr<CheckpointIndex> ReadIndex(const std::string& prefix, const FileAccess& files);
// Replaces the file in one step.
absl::Status WriteIndex(const std::string& prefix, CheckpointIndex index, const FileAccess& files);

// DATA_LOSS, naming the checkpoint.
absl::Status Corrupt(const std::string& prefix, absl::string_view reason);
absl::Status Partial(const std::string& prefix, absl::string_view reason);

// A string tensor is stored as varint lengths, their masked checksum, and the text. Both that
// checksum and the entry's, which goes on from it, see each length as a word.
uint32_t AddLengthToCrc(uint64_t length, uint32_t crc);

}  // namespace kiln

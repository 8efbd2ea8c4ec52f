// Takes bytes that are seldom read again out of the process's memory, without moving them.
//
// They are written to a nameless file, which is then mapped over their pages. Their address and
// content stay the same throughout, so no reader has to know. A model's own file could not serve:
// it may be truncated or rewritten, and it does not align its tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/strings/string_view.h"

namespace kiln {

// The same block, which must be heap memory, now known to Spill if it is large enough. Thread-safe.
std::shared_ptr<std::byte> Spillable(std::shared_ptr<std::byte> block, int64_t bytes);

// Spills `block` to a file in `folder`, and says whether it did. It does not unless `block` is the
// whole of a spillable one, not yet spilled, and the folder is on a disk with room to spare.
// Thread-safe, and others may read the block meanwhile; they may write it only afterwards.
bool Spill(absl::string_view block, const std::string& folder);

}  // namespace kiln

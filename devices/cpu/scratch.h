#pragma once

#include <cstdint>

namespace kiln {

// Uses that can be under way at once on one thread.
enum class ScratchUse : uint8_t { kSums, kWinograd, kChain };

// The address of aligned bytes that are this thread's until it next asks for the same use. Launches
// bound what they ask for to a few megabytes.
int64_t ThreadScratch(ScratchUse use, int64_t bytes);

}  // namespace kiln

// What scripts/fuzz runs. replay_test.cc runs the same on each target's seeds and past finds.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"

namespace kiln {

// Changes some bytes at random, and perhaps their number.
using ByteMutator = std::function<void(std::string&)>;

struct FuzzTarget {
  const char* name;
  absl::Status (*run)(absl::string_view input);
  std::vector<std::string> (*seeds)();
  // If not null, it takes the place of the fuzzer's own mutations.
  std::string (*mutate)(absl::string_view input, uint32_t seed, const ByteMutator& bytes) = nullptr;
};

absl::Span<const FuzzTarget> AllFuzzTargets();

// How long one run of a graph may take, before it gets DEADLINE_EXCEEDED.
inline absl::Duration fuzz_patience = absl::Milliseconds(300);

// Runs `input` under limits so small that what passes them is quick. A refusal is no finding, but
// INTERNAL is one, and aborts.
absl::Status Fuzz(const FuzzTarget& target, absl::string_view input);

FuzzTarget GraphDefTarget();
FuzzTarget GraphsTarget();
FuzzTarget KernelsTarget();
FuzzTarget TfLiteTarget();
FuzzTarget StableHloTarget();
FuzzTarget CheckpointTarget();
FuzzTarget NpyTarget();
FuzzTarget TfRecordTarget();
FuzzTarget CsvTarget();
FuzzTarget JsonLinesTarget();
FuzzTarget IrTarget();
FuzzTarget RestTarget();

}  // namespace kiln

// The hashes that TensorFlow promises never to change.
#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/shape.h"

namespace kiln {

using StringHash = std::function<uint64_t(absl::string_view)>;

uint64_t FarmHash(absl::string_view bytes);    // Fingerprint64.
uint64_t MurmurHash(absl::string_view bytes);  // MurmurHash64A, with TensorFlow's seed.
// SipHash-2-4, for a key of two integers. The result serves one thread.
absl::StatusOr<StringHash> SipHash(DimSpan key);

uint64_t CombineHashes(uint64_t a, uint64_t b);

}  // namespace kiln

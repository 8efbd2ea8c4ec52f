// Philox-4x32-10, the counter-based generator of Salmon et al., "Parallel random numbers: as easy
// as 1, 2, 3", laid out as TensorFlow has it.
#pragma once

#include <array>
#include <cstdint>

#include "absl/numeric/int128.h"

namespace kiln {

// A position in a stream. Each value of the counter gives a block of four words.
struct Philox {
  using Block = std::array<uint32_t, 4>;

  uint64_t key = 0;
  absl::uint128 counter = 0;

  Philox Skipped(absl::uint128 blocks) const { return {key, counter + blocks}; }

  Block Next() {
    const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
    const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
    const uint64_t first = absl::Uint128Low64(counter);
    const uint64_t second = absl::Uint128High64(counter);
    ++counter;
    Block x = {low(first), high(first), low(second), high(second)};
#pragma GCC unroll 10
    for (uint32_t round = 0; round < 10; ++round) {
      const uint64_t a = uint64_t{0xd2511f53} * x[0];
      const uint64_t b = uint64_t{0xcd9e8d57} * x[2];
      x = {high(b) ^ x[1] ^ (low(key) + round * 0x9e3779b9), low(b),
           high(a) ^ x[3] ^ (high(key) + round * 0xbb67ae85), low(a)};
    }
    return x;
  }
};

// The words of a stream, one at a time.
class PhiloxWords {
 public:
  explicit PhiloxWords(Philox stream) : stream_(stream) {}

  uint32_t Next() {
    if (used_ == block_.size()) {
      block_ = stream_.Next();
      used_ = 0;
    }
    return block_[used_++];
  }

 private:
  Philox stream_;
  Philox::Block block_{};
  size_t used_ = block_.size();
};

}  // namespace kiln

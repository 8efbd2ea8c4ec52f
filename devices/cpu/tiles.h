#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "devices/cpu/launch.h"
#include "devices/cpu/tile_emitter.h"

namespace kiln {

// The compiled tiles of one family. Not movable, as a request points into it.
class Tiles {
 public:
  Tiles(const TileFamily& family, LaunchContext context);
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;

  int64_t tallest() const { return tallest_; }

  // The step that spreads the prefetching of one more panel over all the tiles of `rows` rows, so
  // that memory is never idle and never swamped.
  int64_t PrefetchStep(int64_t rows) const;

  // Covers `rows` rows with as few tiles as possible, of nearly one height.
  void Run(TileArgs args, int64_t rows) const;

 private:
  const int64_t tallest_;
  const int64_t row_bytes_;
  std::vector<std::shared_ptr<const MachineCode>> code_;  // By height, from 1.
};

}  // namespace kiln

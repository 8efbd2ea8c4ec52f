#include "devices/cpu/tiles.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace kiln {

Tiles::Tiles(const TileFamily& family, LaunchContext context)
    : tallest_(TileRows(context.target, family.vectors)),
      row_bytes_(int64_t{family.vectors} * context.target.vector_bytes),
      code_(tallest_) {
  // All heights, so that a new batch size compiles nothing; but apart, so that threads share them.
  for (int rows = 1; rows <= tallest_; ++rows) {
    context.requests.push_back({absl::StrCat(family.Key(), " rows=", rows),
                                [family, rows](Code& code) { EmitTile(family, rows, code); },
                                &code_[rows - 1]});
  }
}

int64_t Tiles::PrefetchStep(int64_t rows) const {
  constexpr int64_t kCacheLine = 64;
  return std::min(kCacheLine, CeilDiv(row_bytes_, CeilDiv(rows, tallest_)));
}

void Tiles::Run(TileArgs args, int64_t rows) const {
  const int64_t tiles = CeilDiv(rows, tallest_);
  const int64_t height = rows / tiles;
  const int64_t taller = rows - height * tiles;
  if (taller > 0) {
    args.tiles = taller;
    code_[height]->function<TileFunction>(0)(&args);
    const int64_t done = taller * (height + 1);
    args.rows += done;
    args.sums += done * row_bytes_;
    if (args.results != nullptr) args.results += done;
    if (args.residuals != nullptr) args.residuals += done;
    args.prefetch += taller * args.segment_count * args.depth * args.prefetch_step;
  }
  args.tiles = tiles - taller;
  code_[height - 1]->function<TileFunction>(0)(&args);
}

}  // namespace kiln

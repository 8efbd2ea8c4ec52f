// Emits the register tile at the heart of every dot and convolution.
#pragma once

#include <cstdint>
#include <string>

#include "base/dtype.h"
#include "devices/llvm/code.h"

namespace kiln {

// All that a tile's code depends on.
struct TileFamily {
  DType dtype;
  int vectors;            // Across a panel.
  bool unit_steps;        // The left side is contiguous along the depth, and the panel is packed.
  bool on_bytes = false;  // The sums are int32, and each step of the depth is a quad.

  std::string Key() const;
};

// The height of the tallest tile whose sums fit in registers.
int TileRows(const Target& target, int vectors);

// The width of the panels that make the fastest product with `columns` results.
int64_t PanelWidth(const Target& target, DType dtype, int64_t columns);

// For each of `tiles` groups of consecutive rows, adds to its sums:
//
//   for each segment s and k < depth:
//     sums[row, :] += left(rows[row] + segments[s], k) * panel[k']
//
// where k' runs on from one segment to the next. A segment is a run of the depth that has one
// stride: a line of a convolution's window. Addresses, offsets and steps are in bytes.
struct TileArgs {
  const int64_t* rows;
  int64_t tiles;
  const int64_t* segments;
  int64_t segment_count;
  int64_t depth;
  int64_t left_step;
  int64_t panel;
  int64_t panel_step;
  int64_t sums;    // [rows, panel width].
  int64_t resume;  // If 0, the sums start at zero.
  // Each step of the depth brings one more address into cache, so that the weights that come next
  // arrive while these are in use.
  int64_t prefetch;
  int64_t prefetch_step;

  // For float32 and bytes. If `results` is set, the sums go there through a PlainEpilogue, whose
  // other parts may be null. The two tables have each row's address, to which `column` is added.
  const int64_t* results;
  const int64_t* residuals;
  int64_t column;
  int64_t spare_columns;  // Of the panel, which have no result. Only with cheap masked stores.
  int64_t bias;
  int64_t late_bias;
  const float* floor;
  const float* ceiling;
  // For bytes, which need every part but the residuals and the late bias.
  int64_t scales;
  int64_t has_one_scale;
  int64_t offset;
};

using TileFunction = void(const TileArgs* args);

// `rows` is from 1 to TileRows.
void EmitTile(const TileFamily& family, int rows, Code& code);

}  // namespace kiln

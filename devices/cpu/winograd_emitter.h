// Winograd's minimal filtering for 3x3 convolutions: F(m x m, 3 x 3), with m of 2 or 4.
//
// With a = m + 2, an a x a patch d and a filter g give an m x m tile of results as
//
//     A' [ (G g G') * (B' d B) ] A
//
// where * is elementwise: a^2 multiplications in place of 9 m^2.
#pragma once

#include <cstdint>
#include <vector>

#include "devices/llvm/code.h"

namespace kiln {

inline constexpr int kMaxWinogradPatch = 6;

// G, as a rows of 3.
std::vector<double> WinogradFilterMatrix(int m);

// Addresses, offsets and steps are in bytes, and elements are float32.
struct PatchArgs {
  int64_t rows[kMaxWinogradPatch];     // Addresses.
  int64_t columns[kMaxWinogradPatch];  // Offsets from those.
  int64_t channels;
  int64_t points;  // Gets B' d B, each point with its channels padded to whole vectors.
  int64_t point_step;
};

struct ProductArgs {
  int64_t points;
  int64_t point_step;
  int64_t vectors;
  int64_t results;  // Gets A' M A, each result's vectors next to those on its left.
  int64_t line_step;
  int64_t all_finite;  // Is written.
};

using PatchFunction = void(const PatchArgs* args);
using ProductFunction = void(ProductArgs* args);

// Defines a PatchFunction and then a ProductFunction.
void EmitWinogradTransforms(int m, Code& code);

}  // namespace kiln

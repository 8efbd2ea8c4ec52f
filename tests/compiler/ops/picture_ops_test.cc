#include <gtest/gtest.h>

#include <algorithm>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(ColorOpsTest, ConversionsAndAdjustments) {
  constexpr char kRgb[] = "f32[3,3] {1 0 0 0.5 1 1 0.5 0.5 0.5}";
  constexpr char kHsv[] = "f32[3,3] {0 1 1 0.5 0.5 1 0 0 0.5}";
  ExpectOp("RGBToHSV", kRgb, kHsv);
  ExpectOp("HSVToRGB", kHsv, kRgb);
  ExpectOp("AdjustHue", "f32[1,1,3] {3 -1 -1}; f32[] {-0.5}", "f32[1,1,3] {-1 3 3}");
  ExpectOp("AdjustSaturation", "f32[1,1,3] {4 2 2}; f32[] {0.5}", "f32[1,1,3] {4 3 3}");
  ExpectOp("AdjustContrastv2", "f32[1,2,2]; f32[] {3}", "f32[1,2,2] {-1 0 5 6}");
  ExpectRefusal("RGBToHSV", "f32[4]", "3 channels");
}

TEST(GlimpseOpsTest, GlimpsesAreFilledBeyondTheImage) {
  ExpectOp("ExtractGlimpse", "f32[1,3,3,1]; i32[2] {1 1}; f32[1,2] {0 0}", "f32[1,1,1,1] {5}");
  ExpectOp("ExtractGlimpseV2 centered=false normalized=false uniform_noise=false noise=zero",
           "f32[2,2,2,1]; i32[2] {1 2}; f32[2,2] {1 -1 nan 1e30}", "f32[2,1,2,1] {0 3 0 0}");
  const auto [low, high] = std::ranges::minmax(
      RunOp("ExtractGlimpse", ParseTensors("f32[1,2,2,1]; i32[2] {9 9}; f32[1,2] {5 5}"))
          ->at(0)
          .ToDoubles());
  EXPECT_TRUE(1 <= low && low < high && high <= 4);
  ExpectRefusal("ExtractGlimpse", "f32[1,3,3,1]; i32[2] {1 1}; f32[2,2]", "offsets");
}

TEST(GlimpseOpsTest, BoxesLoseTheEdgesThatAreOutside) {
  ExpectOp("DrawBoundingBoxesV2", "f32[1,3,3,1]; f32[1,1,4] {0 0 1 2}; f32[1,1] {0}",
           "f32[1,3,3,1] {0 0 0 0 5 6 0 0 0}");
  ExpectOp("DrawBoundingBoxes", "f32[1,1,1,3]; f32[1,1,4] {0 0 1 1}", "f32[1,1,1,3] {1 1 0}");
}

}  // namespace
}  // namespace kiln

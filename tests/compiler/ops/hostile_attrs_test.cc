#include <gtest/gtest.h>

#include <limits>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

// Each `#` stands for an extreme number, and each `@` for an extent.
constexpr const char* kCases[][2] = {
    {"Conv2D strides=[1,#,#,1] dilations=[1,#,#,1] padding=SAME", "f32[@,@,@,@]; f32[@,@,@,@]"},
    {"Conv2D strides=[1,#,1,1] padding=EXPLICIT explicit_paddings=[0,0,#,#,#,#,0,0]",
     "f32[1,@,@,1]; f32[@,@,1,1]"},
    {"Conv strides=[1,1,1] padding=VALID batch_dims=# groups=#", "f32[@,@,@]; f32[@,@,@]"},
    {"DepthwiseConv2dNative strides=[1,1,1,1] padding=SAME", "f32[@,@,@]; f32[@,@,@,@]"},
    {"Conv2DBackpropInput strides=[1,#,#,1] dilations=[1,#,#,1] padding=SAME",
     "i32[4] {1 # # 1}; f32[@,@,1,1]; f32[1,@,@,1]"},
    {"Conv2DBackpropInput strides=[1,#,#,1] padding=EXPLICIT explicit_paddings=[0,0,#,#,#,#,0,0]",
     "i32[2] {# #}; f32[@,@,1,1]; f32[1,@,@,1]"},
    {"Conv3DBackpropInputV2 strides=[1,#,#,#,1] padding=SAME",
     "i64[5] {1 # # # #}; f32[1,1,1,@,1]; f32[1,1,1,1,1]"},
    {"MaxPool ksize=[1,#,#,#] strides=[1,#,#,#] padding=SAME", "f32[@,@,@,@]"},
    {"MaxPool ksize=[1,#,#,1] strides=[1,#,#,1] padding=EXPLICIT "
     "explicit_paddings=[0,0,#,#,#,#,0,0]",
     "f32[1,@,@,1]"},
    {"MaxPoolWithArgmax ksize=[1,#,#,1] strides=[1,#,#,1] padding=SAME", "f32[@,@,@,@]"},
    {"AvgPool3D ksize=[1,#,#,#,1] strides=[1,#,#,#,1] padding=VALID", "f32[1,@,@,@,@]"},
    {"AvgPool ksize=[#,#] strides=[] padding=SAME", "f32[@,@]"},
    {"ExtractImagePatches ksizes=[1,#,#,1] strides=[1,#,#,1] rates=[1,#,#,1] padding=SAME",
     "f32[@,@,@,@]"},
    {"ExtractVolumePatches ksizes=[1,#,#,#,1] strides=[1,#,#,#,1] padding=SAME", "f32[1,@,@,@,@]"},
    {"Dilation2D strides=[1,#,#,1] rates=[1,#,#,1] padding=SAME", "f32[1,@,@,@]; f32[@,@,@]"},
    {"ResizeNearestNeighbor", "f32[@,@,@,@]; i32[2] {# #}"},
    {"ResizeBicubic half_pixel_centers=true", "f32[@,@,@,@]; i32[2] {# #}"},
    {"ResizeArea align_corners=true", "f32[@,@,@,@]; i32[2] {# #}"},
    {"CropAndResize", "f32[@,@,@,@]; f32[@,4]; i32[@]; i32[2] {# #}"},
    {"LRN depth_radius=#", "f32[@,@,@,@]"},
    {"FusedBatchNormV3 data_format=NCHW", "f32[@]; f32[@]; f32[@]; f32[@]; f32[@]"},
    {"Conv2DBackpropFilter strides=[1,#,#,1] dilations=[1,#,#,1] padding=SAME",
     "f32[1,@,@,@]; i32[4] {# # 1 #}; f32[1,@,@,@]"},
    {"AvgPoolGrad ksize=[1,#,#,1] strides=[1,#,#,1] padding=SAME",
     "i32[4] {1 # # 1}; f32[1,@,@,1]"},
    {"MaxPoolGrad ksize=[1,#,#,1] strides=[1,#,#,1] padding=SAME",
     "f32[@,@,@,1]; f32[1,1,@,1]; f32[1,1,@,1]"},
    {"MaxPool3DGrad ksize=[1,1,#,#,1] strides=[1,1,#,#,1] padding=SAME",
     "f32[1,1,@,@,1]; f32[1,1,1,@,1]; f32[1,1,1,@,1]"},
    {"Dilation2DBackpropInput strides=[1,#,#,1] rates=[1,#,#,1] padding=SAME",
     "f32[1,@,@,1]; f32[@,@,1]; f32[1,1,@,1]"},
    {"StridedSliceGrad", "i64[1] {#}; i64[1] {#}; i64[1] {#}; i64[1] {#}; f32[@]"},
    {"MirrorPadGrad mode=SYMMETRIC", "f32[@]; i64[1,2] {# #}"},
    {"ResizeNearestNeighborGrad", "f32[@,@,@,@]; i32[2] {# #}"},
    {"InTopK k=#", "f32[@,@]; i32[@]"},
    {"Mean keep_dims=true", "i32[@,@]; i64[2] {# #}"},
    {"ArgMax", "f32[@,@]; i64[] {#}"},
    {"Cumsum exclusive=true", "f32[@,@]; i64[] {#}"},
    {"Einsum equation=a...a,...b->bb...", "f32[@,@,@]; f32[@,@]"},
};

std::string Instantiate(absl::string_view pattern, std::mt19937& random) {
  using Limits = std::numeric_limits<int64_t>;
  constexpr int64_t kNumbers[] = {
      1, 1, 1, 1, 2, 2, 3, 0, -1, 1 << 30, (1U << 31) - 1, Limits::max(), Limits::min()};
  constexpr int64_t kExtents[] = {1, 1, 1, 2, 3, 0};
  std::string text;
  for (const char c : pattern) {
    if (c == '#') {
      absl::StrAppend(&text, kNumbers[random() % std::size(kNumbers)]);
    } else if (c == '@') {
      absl::StrAppend(&text, kExtents[random() % std::size(kExtents)]);
    } else {
      text += c;
    }
  }
  return text;
}

TEST(HostileAttrsTest, GiveAValidGraphOrARefusal) {
  std::mt19937 random(1);
  for (const auto& [node_pattern, inputs_pattern] : kCases) {
    for (int trial = 0; trial < 400; ++trial) {
      const std::string node = Instantiate(node_pattern, random);
      const std::string inputs = Instantiate(inputs_pattern, random);
      const absl::Status status = LowerOp(node, ParseTensors(inputs)).status();
      ASSERT_TRUE(status.ok() || absl::IsInvalidArgument(status))
          << node << " on " << inputs << ": " << status;
    }
  }
}

}  // namespace
}  // namespace kiln

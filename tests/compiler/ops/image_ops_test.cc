// Expected values follow TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(ImageOpsTest, Nearest) {
  ExpectOp("ResizeNearestNeighbor", "u8[1,1,2,2]; i32[2] {2 4}",
           "u8[1,2,4,2] {1 2 1 2 3 4 3 4 1 2 1 2 3 4 3 4}");
  ExpectOp("ResizeNearestNeighbor", "i32[1,1,5,1]; i32[2] {1 3}", "i32[1,1,3,1] {1 2 4}");
  ExpectOp("ResizeNearestNeighbor align_corners=true", "i32[1,1,4,1]; i32[2] {1 3}",
           "i32[1,1,3,1] {1 3 4}");
  ExpectOp("ResizeNearestNeighbor half_pixel_centers=true", "i32[1,5,1,1]; i32[2] {3 1}",
           "i32[1,3,1,1] {1 3 5}");
}

TEST(ImageOpsTest, Bilinear) {
  ExpectOp("ResizeBilinear", "u8[1,2,2,1]; i32[2] {3 4}",
           "f32[1,3,4,1] {1 1.5 2 2 2.3333335 2.8333335 3.3333335 3.3333335 3 3.5 4 4}");
  ExpectOp("ResizeBilinear align_corners=true", "f32[1,2,2,1]; i32[2] {3 3}",
           "f32[1,3,3,1] {1 1.5 2 2 2.5 3 3 3.5 4}");
  ExpectOp("ResizeBilinear half_pixel_centers=true", "f16[1,1,2,2]; i32[2] {1 4}",
           "f32[1,1,4,2] {1 2 1.5 2.5 2.5 3.5 3 4}");
  ExpectOp("ResizeBilinear", "f32[1,1,2,1] {1 inf}; i32[2] {1 2}", "f32[1,1,2,1] {1 inf}");
  ExpectOp("ResizeBilinear", "f32[0,1,1,1]; i32[2] {2 2}", "f32[0,2,2,1]");
}

TEST(ImageOpsTest, Bicubic) {
  ExpectOp("ResizeBicubic", "f32[1,1,3,1] {1 5 2}; i32[2] {1 5}",
           "f32[1,1,5,1] {1 3.7701597 4.855607 2.6247442 1.6761057}");
  ExpectOp("ResizeBicubic half_pixel_centers=true", "f32[1,3,2,1] {1 5 2 7 4 4}; i32[2] {2 3}",
           "f32[1,2,3,1] {0.8627113 3.2956204 5.7285295 3.5783706 4.127737 4.6771035}");
}

TEST(ImageOpsTest, Area) {
  ExpectOp("ResizeArea", "f32[1,2,5,1]; i32[2] {1 2}", "f32[1,1,2,1] {4.3 6.7000003}");
  ExpectOp("ResizeArea", "i32[1,1,2,1]; i32[2] {1 5}", "f32[1,1,5,1] {1 1 1.5000002 2 1.9999999}");
  ExpectOp("ResizeArea align_corners=true", "f32[1,1,3,1]; i32[2] {2 2}",
           "f32[1,2,2,1] {1.5 3 1.5 3}");
  ExpectOp("ResizeArea", "f32[1,1,5,1] {1 2 3 4 inf}; i32[2] {1 3}", "f32[1,1,3,1] {1.4 3 inf}");
}

TEST(ImageOpsTest, RefusesBadSizes) {
  ExpectRefusal("ResizeBilinear", "f32[1,1,1,1]; i32[2] {0 1}", "positive height and width");
  ExpectRefusal("ResizeBilinear", "f32[1,0,1,1]; i32[2] {1 1}", "images with pixels");
  ExpectRefusal("ResizeBicubic align_corners=true half_pixel_centers=true", "f32[1,1,1,1]; i32[2]",
                "not both");
  ExpectRefusal("ResizeArea", "f32[1,1,1,1]; i32[2] {1 2147483647}", "pixels a side");
}

TEST(ImageOpsTest, CropAndResize) {
  ExpectOp("CropAndResize",
           "f32[2,2,2,1]; f32[2,4] {0 0 1 1 1 1 0 0.5}; i32[2] {0 1}; i32[2] {2 3}",
           "f32[2,2,3,1] {1 1.5 2 3 3.5 4 8 7.75 7.5 6 5.75 5.5}");
  ExpectOp("CropAndResize extrapolation_value=9",
           "u8[1,2,2,1]; f32[1,4] {0 -1 1 1}; i32[1] {0}; i32[2] {1 3}", "f32[1,1,3,1] {9 2 3}");
  ExpectOp("CropAndResize method=nearest",
           "f32[1,1,2,1]; f32[1,4] {0 0 1 1}; i32[1] {0}; i32[2] {1 5}",
           "f32[1,1,5,1] {1 1 2 2 2}");
  ExpectOp("CropAndResize", "f32[1,1,1,1]; f32[0,4]; i32[0]; i32[2]", "f32[0,1,2,1]");
  ExpectRefusal("CropAndResize", "f32[1,1,1,1]; f32[1,4]; i32[1] {1}; i32[2]",
                "box_ind in [0, 1), got 1");
  ExpectRefusal("CropAndResize", "f32[1,1,1,1]; f32[1,4] {0 0 1 nan}; i32[1] {0}; i32[2]",
                "finite boxes");
  ExpectRefusal("CropAndResize", "f32[1,1,1,1]; f32[1,3]; i32[1] {0}; i32[2]",
                "boxes of shape [n,4]");
}

}  // namespace
}  // namespace kiln

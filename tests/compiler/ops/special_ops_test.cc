#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(SpecialOpsTest, GammaAndItsRelatives) {
  ExpectOp("Lgamma", "f32[3] {4 0.5 -1}", "f32[3] {1.7917595 0.57236494 inf}");
  ExpectOp("Digamma", "f32[3] {1 0 -1}", "f32[3] {-0.57721566 -inf nan}");
  ExpectOp("Polygamma", "f32[3] {1 2 0.5}; f32[] {1}", "f32[3] {1.6449341 -2.4041138 nan}");
  ExpectOp("Zeta", "f32[2,1] {2 4}; f32[2] {1 2}",
           "f32[2,2] {1.6449341 0.6449341 1.0823232 0.0823232}");
  ExpectOp("Zeta", "f64[] {2}; f64[] {-1000000000000000.5}", "f64[] {9.869604401089358}");
  ExpectOp("Igamma", "f32[] {1}; f32[2] {1 -1}", "f32[2] {0.63212056 nan}");
  ExpectOp("Betainc", "f32[] {2}; f32[] {1}; f32[2] {0.5 1}", "f32[2] {0.25 1}");
  ExpectRefusal("Betainc", "f32[1]; f32[1,1]; f32[]", "equal shapes");
  ExpectRefusal("Zeta", "f32[2]; f32[3]", "broadcast");
}

// The arguments fall on each side of every change of method.
TEST(SpecialOpsTest, Integrals) {
  ExpectOp("Ndtri", "f64[2] {0.01 0.7}", "f64[2] {-2.32634787404084 0.524400512708041}");
  ExpectOp("Erfinv", "f64[2] {1e-05 -0.9}", "f64[2] {8.86226925475959e-06 -1.16308715367667}");
  ExpectOp("BesselI0e", "f64[2] {1 20}", "f64[2] {0.46575960759364 0.089780311884826}");
  ExpectOp("BesselJ1", "f64[2] {1 20}", "f64[2] {0.440050585744934 0.0668331241758502}");
  ExpectOp("BesselK0", "f64[2] {1 20}", "f64[2] {0.421024438240708 5.74123781533652e-10}");
  ExpectOp("Expint", "f64[3] {1 39 41}",
           "f64[3] {1.89511781635594 2.2804462003019e+15 1.6006649143245e+16}");
  ExpectOp("Dawsn", "f64[3] {-1 6.2 6.5}",
           "f64[3] {-0.538079506912768 0.081738006558247 0.0778678189860699}");
  ExpectOp("FresnelCos", "f64[3] {-1.4 1.6 10}",
           "f64[3] {-0.543095783546257 0.365461683440488 0.499898694205516}");
  ExpectOp("FresnelSin", "f64[3] {-1.4 1.6 10}",
           "f64[3] {-0.713525077363412 0.638887683509381 0.468169978584882}");
  ExpectOp("Spence", "f64[4] {0 0.3 1.2 9}",
           "f64[4] {1.64493406684823 0.889377624286039 -0.190800137777536 -3.68567600075741}");
}

TEST(SpecialOpsTest, NextAfter) {
  ExpectOp("NextAfter", "f64[5] {1 -1 2 inf 1}; f64[5] {2 0 2 0 nan}",
           "f64[5] {1.0000000000000002 -0.9999999999999999 2 1.7976931348623157e308 nan}");
  const Tensor steps = RunOp("NextAfter", ParseTensors("f32[3] {0 1 -1}; f32[] {-5}"))->at(0);
  EXPECT_EQ(RunOp("Bitcast type=uint32", {steps})->at(0).ToInts(),
            (std::vector<int64_t>{0x80000001, 0x3f7fffff, 0xbf800001}));
}

}  // namespace
}  // namespace kiln

#include <vector>

#include "base/complex.h"
#include "server/engine/session.h"
#include "tests/compiler/partition/test_graph.h"
#include "tests/server/engine/spied_engine.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

TEST(CarrierBoundaryTest, ComplexTensorsPassBetweenClustersAndHostOps) {
  const AttrMap complex = {{"T", DType::kC64}};
  TestGraph graph;
  graph.Input("z", DType::kC64)
      .Op("same", "Identity", {"z"}, complex)
      .Op("square", "Mul", {"z", "z"}, complex)
      .Op("spectrum", "FFT", {"square"})
      .Op("real", "Real", {"spectrum"}, complex);
  Spies spies;
  const std::unique_ptr<Engine> engine = NewSpiedEngine(spies);
  Session session(*engine, graph.Share());
  ASSERT_OK_AND_ASSIGN(const auto program,
                       session.Prepare({.feeds = {"z"}, .fetches = {"same", "square", "real"}}));

  const Tensor z = FromPairs(Floats({2, 2}, {1, 2, 0, 1}));
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> values, program->Fetch({z}));
  EXPECT_TRUE(Identical(values[0], z));
  EXPECT_FALSE(values[0].is_unshared() && values[0].data() == z.data());
  EXPECT_EQ(PrintElements(values[1], 2), "-3+4j, -1+0j");
  EXPECT_TRUE(Near(values[2], Floats({2}, {-4, -2}), 1e-6));
}

}  // namespace
}  // namespace kiln

#include <cmath>

#include "tests/devices/network.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

class WinogradTest : public EachIsa {
 protected:
  // With a plain convolution as the judge, as the interpreter is too slow for these sizes.
  void Compare(Network& net, Value result) {
    const Graph graph = net.Finish(result);
    const Tensor fast = RunOn(*device_, graph, net.args()).value()[0];
    const Tensor direct = RunOn(*direct_, graph, net.args()).value()[0];
    EXPECT_FALSE(Identical(fast, direct)) << "Winograd was not chosen";
    EXPECT_TRUE(Identical(fast, RunOn(*serial_, graph, net.args()).value()[0]));
    int64_t wrong = 0;
    for (int64_t i = 0; i < fast.size(); ++i) {
      const double a = fast.DoubleAt(i);
      const double b = direct.DoubleAt(i);
      wrong += a == b || std::abs(a - b) < 2e-3 || (std::isnan(a) && std::isnan(b)) ? 0 : 1;
    }
    EXPECT_EQ(wrong, 0);
  }

  const std::unique_ptr<Device> serial_ = NewTestCpu({.isa = GetParam()}, 1);
  const std::unique_ptr<Device> direct_ =
      NewTestCpu({.isa = GetParam(), .passes = {.disabled = {"winograd"}}});
};

TEST_P(WinogradTest, CoversOddImagesAndChannels) {
  for (const Dims& nhwcf : {Dims{1, 28, 28, 64, 64}, Dims{2, 13, 30, 37, 70},
                            Dims{1, 9, 10, 130, 200}, Dims{9, 8, 3, 96, 90}}) {
    SCOPED_TRACE(Print(nhwcf));
    Network net;
    const Value y = SameConv(net.Input(Dims(nhwcf.begin(), nhwcf.end() - 1)),
                             net.Weights({3, 3, nhwcf[3], nhwcf[4]}));
    Compare(net, Pad(Max(y + net.Weights({nhwcf[4]}), 0) + net.Input(y.dims()), 0, {0, 1, 1, 0},
                     {0, 1, 1, 0}));
  }
}

TEST_P(WinogradTest, KeepsWhatIsNotFiniteWhereItBelongs) {
  Network net;
  const Value y = SameConv(net.Input({1, 22, 21, 32}), net.Weights({3, 3, 32, 80}));
  auto* pixels = reinterpret_cast<float*>(net.args()[0].mutable_data());
  pixels[5] = INFINITY;
  pixels[7000] = NAN;
  pixels[net.args()[0].size() - 1] = -INFINITY;
  Compare(net, Max(y, 0));
}

KILN_FOR_EACH_ISA(WinogradTest);

}  // namespace
}  // namespace kiln

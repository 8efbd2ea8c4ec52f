#include "tests/devices/guard_pages.h"

#include <gtest/gtest.h>

#include <csignal>

#include "base/tensor.h"

namespace kiln {
namespace {

void Read(GuardPages::Side side, int offset) {
  std::signal(SIGSEGV, SIG_DFL);  // A sanitizer would report it.
  const GuardPages guard(side);
  const Tensor tensor = Tensor::Allocate({DType::kU8, {100}}).value();
  [[maybe_unused]] const volatile std::byte byte = tensor.data()[offset];
}

TEST(GuardPagesDeathTest, OneStrayByteIsFatal) {
  Read(GuardPages::Side::kStart, 0);
  Read(GuardPages::Side::kEnd, 99);
  EXPECT_DEATH(Read(GuardPages::Side::kStart, -1), "");
  EXPECT_DEATH(Read(GuardPages::Side::kEnd, 100), "");
}

}  // namespace
}  // namespace kiln

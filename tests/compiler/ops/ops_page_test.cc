#include "compiler/ops/ops_page.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

namespace kiln {
namespace {

TEST(OpsPageTest, TheCommittedPageIsCurrent) {
  std::ostringstream committed;
  committed << std::ifstream(KILN_OPS_PAGE).rdbuf();
  EXPECT_TRUE(committed.str() == OpsPage())
      << "run: ninja -C build ops_page && build/bin/ops_page > docs/ops.md";
}

}  // namespace
}  // namespace kiln

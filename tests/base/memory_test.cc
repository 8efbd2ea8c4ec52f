#include "base/memory.h"

#include <vector>

#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

// The blocks are never touched, so they take no memory.
TEST(MemoryTest, RefusesBlocksThatFitOnlyOneAtATime) {
  const int64_t quarter_of_memory = MaxAllocationBytes() / 2;
  std::vector<std::shared_ptr<std::byte>> blocks(3);
  for (auto& block : blocks) {
    ASSERT_OK_AND_ASSIGN(block, AllocateBytes(quarter_of_memory));
  }
  EXPECT_THAT(AllocateBytes(quarter_of_memory),
              StatusIs(absl::StatusCode::kResourceExhausted, "all tensors together"));
  blocks.pop_back();
  EXPECT_THAT(AllocateBytes(quarter_of_memory), IsOk());
}

}  // namespace
}  // namespace kiln

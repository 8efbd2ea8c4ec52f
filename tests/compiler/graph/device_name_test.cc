#include "compiler/graph/device_name.h"

#include <utility>

#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

std::vector<DeviceName> Devices() { return {{"CPU", 0}, {"CPU", 1}, {"GPU", 0}}; }

TEST(DeviceNameTest, MatchesPartialNames) {
  const std::pair<const char*, DeviceSet> cases[] = {
      {"", 0b111},
      {"/job:localhost", 0b111},
      {"/job:*/replica:*/task:0", 0b111},
      {"/cpu:1", 0b010},
      {"CPU:1", 0b010},
      {"/device:CPU:*", 0b011},
      {"/device:GPU", 0b100},
      {"/device:*:0", 0b101},
      {"/job:localhost/replica:0/task:0/device:CPU:1", 0b010},
      {"Device2", 0b100},
      {"Device3", 0},
      {"Device64", 0},
      {"/job:worker/cpu:0", 0},
      {"/task:1", 0},
      {"/device:TPU:0", 0},
  };
  for (const auto& [pattern, expected] : cases) {
    ASSERT_OK_AND_ASSIGN(const DeviceSet matches, MatchDevices(pattern, Devices()));
    EXPECT_EQ(matches, expected) << pattern;
  }
}

TEST(DeviceNameTest, RefusesMalformedNames) {
  for (const char* pattern : {"cpu", "/cpu:", "/cpu:-1", "/cpu:0:0", "/task:x", "Device", "/:0"}) {
    EXPECT_THAT(MatchDevices(pattern, Devices()),
                StatusIs(absl::StatusCode::kInvalidArgument, pattern));
  }
}

TEST(DeviceNameTest, AFullNameMatchesOnlyItsDevice) {
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(MatchDevices(FullName(Devices()[i]), Devices()).value(), OnlyDevice(i));
  }
}

}  // namespace
}  // namespace kiln

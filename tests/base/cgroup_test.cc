#include "base/cgroup.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>

namespace kiln {
namespace {

namespace fs = std::filesystem;

class CgroupTest : public testing::Test {
 protected:
  ~CgroupTest() override { fs::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << "\n";
  }

  const fs::path root_ = fs::path(testing::TempDir()) / ("quota-" + std::to_string(getpid()));
};

TEST_F(CgroupTest, TakesTheTightestOnTheWayUpInV2) {
  Write("proc/self/cgroup", "0::/pods/a/b");
  Write("sys/fs/cgroup/pods/a/b/cpu.max", "max 100000");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/pods/a/cpu.max", "400000 100000");
  Write("sys/fs/cgroup/pods/cpu.max", "125000 50000");
  Write("sys/fs/cgroup/cpu.max", "800000 100000");
  EXPECT_EQ(CpuQuota(root_), 2.5);
}

TEST_F(CgroupTest, FindsAContainersGroupAtTheTopInV1) {
  Write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000");
  EXPECT_EQ(CpuQuota(root_), 0.5);
}

TEST_F(CgroupTest, IgnoresWhatItCannotRead) {
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("proc/self/cgroup", "nonsense\n0::/");
  Write("sys/fs/cgroup/cpu.max", "100000 0");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
}

TEST_F(CgroupTest, SharesTheQuotaAmongSetsOfCores) {
  EXPECT_EQ(ThreadsWithin(std::nullopt, 8, 64), 8);
  EXPECT_EQ(ThreadsWithin(2.5, 64, 64), 3);
  EXPECT_EQ(ThreadsWithin(8, 16, 64), 2);
  EXPECT_EQ(ThreadsWithin(0.01, 4, 4), 1);
  EXPECT_EQ(ThreadsWithin(100, 4, 4), 4);
}

TEST_F(CgroupTest, FindsTheTightestMemoryQuota) {
  Write("proc/self/cgroup", "0::/pod/box");
  Write("sys/fs/cgroup/pod/box/memory.max", "max");
  EXPECT_EQ(MemoryQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/pod/memory.max", "8589934592");
  EXPECT_EQ(MemoryQuota(root_), int64_t{8} << 30);
  Write("proc/self/cgroup", "5:memory:/box");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  Write("sys/fs/cgroup/memory/box/memory.limit_in_bytes", "4096");
  EXPECT_EQ(MemoryQuota(root_), 4096);
}

}  // namespace
}  // namespace kiln

#include "base/cpu_quota.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>

namespace kiln {
namespace {

namespace fs = std::filesystem;

class CpuQuotaTest : public testing::Test {
 protected:
  ~CpuQuotaTest() override { fs::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) const {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text << "\n";
  }

  const fs::path root_ = fs::path(testing::TempDir()) / ("quota-" + std::to_string(getpid()));
};

TEST_F(CpuQuotaTest, TakesTheTightestOnTheWayUpInV2) {
  Write("proc/self/cgroup", "0::/pods/a/b");
  Write("sys/fs/cgroup/pods/a/b/cpu.max", "max 100000");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/pods/a/cpu.max", "400000 100000");
  Write("sys/fs/cgroup/pods/cpu.max", "125000 50000");
  Write("sys/fs/cgroup/cpu.max", "800000 100000");
  EXPECT_EQ(CpuQuota(root_), 2.5);
}

TEST_F(CpuQuotaTest, FindsAContainersGroupAtTheTopInV1) {
  Write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000");
  EXPECT_EQ(CpuQuota(root_), 0.5);
}

TEST_F(CpuQuotaTest, IgnoresWhatItCannotRead) {
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
  Write("proc/self/cgroup", "nonsense\n0::/");
  Write("sys/fs/cgroup/cpu.max", "100000 0");
  EXPECT_EQ(CpuQuota(root_), std::nullopt);
}

TEST_F(CpuQuotaTest, SharesTheQuotaAmongSetsOfCores) {
  EXPECT_EQ(ThreadsWithin(std::nullopt, 8, 64), 8);
  EXPECT_EQ(ThreadsWithin(2.5, 64, 64), 3);
  EXPECT_EQ(ThreadsWithin(8, 16, 64), 2);
  EXPECT_EQ(ThreadsWithin(0.01, 4, 4), 1);
  EXPECT_EQ(ThreadsWithin(100, 4, 4), 4);
}

}  // namespace
}  // namespace kiln

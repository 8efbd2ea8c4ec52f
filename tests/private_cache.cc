// Keeps the commands that a test binary starts out of the user's own cache.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace kiln {
namespace {

class PrivateCache final : public testing::Environment {
 public:
  void SetUp() override {
    folder_ = testing::TempDir() + "kiln-cache-XXXXXX";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    setenv("XDG_CACHE_HOME", folder_.c_str(), /*replace=*/1);  // NOLINT(concurrency-mt-unsafe)
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

 private:
  std::string folder_;
};

[[maybe_unused]] testing::Environment* cache = testing::AddGlobalTestEnvironment(new PrivateCache);

}  // namespace
}  // namespace kiln

#include <cstdio>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "server/engine/engine.h"
#include "server/rpc/daemon.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

TEST(TrainExampleTest, LowersTheLossAndSaves) {
  std::string folder = testing::TempDir() + "kiln_train_XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  ASSERT_OK_AND_ASSIGN(const auto engine, Engine::Create({.allow_files = {folder}}));
  ASSERT_OK_AND_ASSIGN(const auto daemon, Daemon::Start(*engine, {.listen = "0"}));

  const std::string command =
      absl::StrCat(KILN_TRAIN_PATH, " ", daemon->address(), " ", folder, "/model");
  FILE* pipe = popen(command.c_str(), "r");  // NOLINT(cert-env33-c)
  ASSERT_NE(pipe, nullptr);
  std::string output(4096, '\0');
  output.resize(std::fread(output.data(), 1, output.size(), pipe));
  EXPECT_EQ(pclose(pipe), 0);

  std::vector<double> losses;
  const std::vector<std::string> words = absl::StrSplit(output, absl::ByAnyChar(" \n"));
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1] == "loss") {
      ASSERT_TRUE(absl::SimpleAtod(words[i], &losses.emplace_back()));
    }
  }
  ASSERT_EQ(losses.size(), 6) << output;
  EXPECT_LT(losses.back(), losses.front() / 4);
  EXPECT_TRUE(std::filesystem::exists(folder + "/model.index"));
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace kiln

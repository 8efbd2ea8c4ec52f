#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "tests/fuzz/scratch.h"
#include "tests/fuzz/targets.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

TEST(FuzzTest, EachTargetAcceptsSomeOfItsSeeds) {
  for (const FuzzTarget& target : AllFuzzTargets()) {
    const auto accepted = [&](const std::string& seed) { return Fuzz(target, seed).ok(); };
    const std::vector<std::string> seeds = target.seeds();
    EXPECT_GT(std::ranges::count_if(seeds, accepted), seeds.size() / 8) << target.name;
  }
}

// An input is kept as inputs/TARGET/NAME.CODE, where CODE is the status that it must get.
TEST(FuzzTest, EachKeptInputGetsItsStatus) {
  const absl::Duration usual = std::exchange(fuzz_patience, absl::Minutes(1));
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(KILN_FUZZ_INPUTS)) {
    if (file.is_directory()) continue;
    const std::string folder = file.path().parent_path().filename();
    int targets = 0;
    for (const FuzzTarget& target : AllFuzzTargets()) {
      if (folder != target.name && (folder != "graphs" || target.mutate == nullptr)) continue;
      const absl::Status status = Fuzz(target, BytesAt(file.path()));
      EXPECT_EQ("." + absl::StatusCodeToString(status.code()), file.path().extension())
          << file << ", on " << target.name << ": " << status;
      ++targets;
    }
    EXPECT_GT(targets, 0) << file;
  }
  fuzz_patience = usual;
}

}  // namespace
}  // namespace kiln

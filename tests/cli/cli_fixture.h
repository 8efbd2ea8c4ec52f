// Runs the `kiln` binary as a user would, in a directory of its own.
#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "formats/npy.h"
#include "tests/support/status_matchers.h"

namespace kiln {

struct Outcome {
  int code;
  std::string out;
  std::string err;
};

class CliFixture : public testing::Test {
 protected:
  CliFixture() { KILN_CHECK(mkdtemp(folder_.data()) != nullptr); }
  ~CliFixture() override { std::filesystem::remove_all(folder_); }

  std::string Path(const std::string& name) const { return folder_ + "/" + name; }

  std::string Read(const std::string& name) const {
    return (std::ostringstream() << std::ifstream(Path(name)).rdbuf()).str();
  }

  void Save(const std::string& name, const Tensor& value) const {
    ASSERT_THAT(WriteNpyFile(Path(name), value), IsOk());
  }

  // `arguments` are read by the shell.
  Outcome Kiln(const std::string& arguments) const {
    const std::string command =
        absl::StrCat("cd '", folder_, "' && '" KILN_BINARY "' >stdout 2>stderr ", arguments);
    const int status = std::system(command.c_str());
    return {WEXITSTATUS(status), Read("stdout"), Read("stderr")};
  }

  // Its standard output.
  std::string Succeeds(const std::string& arguments) const {
    const Outcome outcome = Kiln(arguments);
    EXPECT_EQ(outcome.code, 0) << arguments << "\n" << outcome.err;
    return outcome.out;
  }

  void ExpectFailure(const std::string& arguments, const std::string& error, int code = 1) const {
    const Outcome outcome = Kiln(arguments);
    EXPECT_EQ(outcome.code, code) << arguments;
    EXPECT_THAT(outcome.err, testing::HasSubstr(error)) << arguments;
    EXPECT_EQ(outcome.out, "") << arguments;
  }

  std::string folder_ = testing::TempDir() + "kiln-cli-XXXXXX";
};

}  // namespace kiln

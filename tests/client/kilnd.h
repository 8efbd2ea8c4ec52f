// The real kilnd, as a child process.
#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include "base/status.h"

namespace kiln {

class Kilnd {
 public:
  // Returns once it has said where it listens.
  explicit Kilnd(const std::string& listen,
                 const std::vector<std::string>& flags = {"--interpret"}) {
    int log[2];
    KILN_CHECK(pipe2(log, O_CLOEXEC) == 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, log[1], STDERR_FILENO);
    std::vector<const char*> argv = {KILND_PATH, "--listen", listen.c_str()};
    for (const std::string& flag : flags) argv.push_back(flag.c_str());
    argv.push_back(nullptr);
    KILN_CHECK(posix_spawn(&pid_, argv[0], &actions, nullptr, const_cast<char**>(argv.data()),
                           environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    close(log[1]);
    std::string line;
    for (char c = 0; read(log[0], &c, 1) == 1 && c != '\n';) line += c;
    close(log[0]);
    EXPECT_THAT(line, testing::HasSubstr("listening on "));
    address_ = line.substr(line.rfind(' ') + 1);
  }

  ~Kilnd() {
    if (pid_ != 0) End(SIGKILL);
  }

  const std::string& address() const { return address_; }

  // Returns the status that waitpid gives.
  int End(int signal) {
    kill(pid_, signal);
    int status = 0;
    waitpid(std::exchange(pid_, 0), &status, 0);
    return status;
  }

 private:
  pid_t pid_ = 0;
  std::string address_;
};

}  // namespace kiln

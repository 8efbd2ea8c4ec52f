// The client against the real kilnd, as a child process.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <utility>

#include "client/client.h"
#include "client/graph_builder.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln::client {
namespace {

using absl::StatusCode;

class Kilnd {
 public:
  // Returns once it has said where it listens.
  explicit Kilnd(const std::string& listen) {
    int log[2];
    KILN_CHECK(pipe2(log, O_CLOEXEC) == 0);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, log[1], STDERR_FILENO);
    const char* argv[] = {KILND_PATH, "--interpret", "--listen", listen.c_str(), nullptr};
    KILN_CHECK(posix_spawn(&pid_, argv[0], &actions, nullptr, const_cast<char**>(argv), environ) ==
               0);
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

// "early" is -x. "late" follows it on another device, and would take the interpreter hours.
Graph EarlyAndLate() {
  const Attrs floats = {{"T", DType::kF32}};
  GraphBuilder builder;
  builder.SetDevice("Device0");
  builder.Op("early", "Neg", {builder.Placeholder("x", DType::kF32, {})}, floats);
  builder.SetDevice("Device1");
  builder.Const("dims", MakeTensor(DType::kI32, {2}, {2048, 2048}));
  std::string product = builder.Op("square", "Fill", {"dims", "early"}, floats);
  for (int i = 0; i < 1000; ++i) {
    product = builder.Op(std::to_string(i), "MatMul", {product, "square"}, floats);
  }
  builder.Op("late", "Identity", {product}, floats);
  return builder.Build();
}

RunSpec Fetching(std::vector<std::string> fetches) {
  return {.feeds = {{"x", MakeTensor(DType::kF32, {}, {2})}}, .fetches = std::move(fetches)};
}

TEST(ReconnectTest, AKilledDaemonIsAnErrorAndItsSuccessorIsSentTheGraph) {
  const Graph graph = EarlyAndLate();
  Kilnd first("127.0.0.1:0");
  const Client client(first.address(), {.connect_timeout = absl::Minutes(1), .chunk_bytes = 4096});
  ResultStream stream = client.Run(graph, Fetching({"early", "late"}));
  ASSERT_OK_AND_ASSIGN(const Result early, stream.Next().value());
  EXPECT_EQ(early.name, "early");

  first.End(SIGKILL);
  EXPECT_THAT(stream.Next().value(), StatusIs(StatusCode::kUnavailable, first.address()));
  EXPECT_FALSE(stream.Next().has_value());

  const Kilnd second(first.address());
  ASSERT_OK_AND_ASSIGN(const auto results, client.Run(graph, Fetching({"early"})).Collect());
  EXPECT_EQ(results.at(0).value.DoubleAt(0), -2);
}

TEST(ReconnectTest, SigtermEndsTheDaemonCleanlyAndTheClientSaysWhereItLooked) {
  Kilnd daemon("127.0.0.1:0");
  EXPECT_THAT(Client(daemon.address()).CheckHealth(absl::Minutes(1)), IsOk());
  EXPECT_EQ(daemon.End(SIGTERM), 0);
  const Client client(daemon.address(), {.connect_timeout = absl::Milliseconds(10)});
  EXPECT_THAT(client.Run(EarlyAndLate(), Fetching({"early"})).Collect(),
              StatusIs(StatusCode::kUnavailable, daemon.address()));
}

}  // namespace
}  // namespace kiln::client

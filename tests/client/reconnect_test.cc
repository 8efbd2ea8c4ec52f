// The client against the real kilnd, as a child process.
#include <csignal>
#include <string>
#include <utility>

#include "client/client.h"
#include "client/graph_builder.h"
#include "tests/client/kilnd.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln::client {
namespace {

using absl::StatusCode;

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

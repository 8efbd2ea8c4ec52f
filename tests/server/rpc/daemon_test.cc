#include "google/protobuf/descriptor.h"
#include "server/gate/errors.h"
#include "server/rpc/address.h"
#include "tests/server/rpc/daemon_fixture.h"

namespace kiln {
namespace {

using absl::StatusCode;
using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using ::testing::StartsWith;

TEST_F(DaemonTest, IsHealthyUntilItStops) {
  const client::Client client = NewClient();
  EXPECT_THAT(client.CheckHealth(), IsOk());
  daemon_->Stop(absl::ZeroDuration());
  EXPECT_THAT(client.CheckHealth(absl::Milliseconds(50)), testing::Not(IsOk()));
}

TEST_F(DaemonTest, RefusesAPortInUse) {
  EXPECT_THAT(Daemon::Start(*engine_, {.listen = daemon_->address()}),
              StatusIs(StatusCode::kUnavailable, "the port is taken"));
  EXPECT_THAT(Daemon::Start(*engine_, {.listen = "0", .metrics = daemon_->address()}),
              StatusIs(StatusCode::kUnavailable, "the port is taken"));
}

TEST_F(DaemonTest, LeavesLoopbackOnlyWhenTold) {
  EXPECT_THAT(DaemonOptions().listen, StartsWith("127.0.0.1:"));
  EXPECT_EQ(daemon_->metrics_address(), "");
  ASSERT_OK_AND_ASSIGN(const auto daemon, Daemon::Start(*engine_, {.listen = "0", .metrics = "0"}));
  EXPECT_THAT(daemon->address(), StartsWith("127.0.0.1:"));
  EXPECT_THAT(daemon->metrics_address(), StartsWith("127.0.0.1:"));
  for (const char* address : {"", ":0", "localhost", "127.0.0.1:65536", "127.0.0.1:-1"}) {
    EXPECT_THAT(Daemon::Start(*engine_, {.listen = address}),
                StatusIs(StatusCode::kInvalidArgument, "HOST:PORT"));
  }
}

TEST_F(DaemonTest, CountsRequestsAndCacheLookups) {
  for (int i = 0; i < 3; ++i) {
    ASSERT_THAT(NewClient().Run(Echo(), EchoSpec(Scalar(i))).Collect(), IsOk());
  }
  EXPECT_THAT(daemon_->metrics().Text(),
              AllOf(HasSubstr("kiln_requests_total{code=\"OK\",method=\"Run\"} 3\n"),
                    HasSubstr("kiln_request_seconds_count{method=\"Run\"} 3\n"),
                    HasSubstr("kiln_cache_hits_total{cache=\"plan\"} 2\n"),
                    HasSubstr("kiln_cache_misses_total{cache=\"program\"} 1\n"),
                    HasSubstr("kiln_device_busy_seconds_total{device=\"/device:CPU:1\"} 0\n"),
                    HasSubstr("\nkiln_compile_seconds_total ")));
}

TEST(ReflectionTest, FindsEveryService) {
  for (const char* name :
       {"kiln.v1.Kiln", "kiln.v1.Jobs", "tensorflow.MasterService", "grpc.health.v1.Health"}) {
    EXPECT_NE(google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(name), nullptr)
        << name;
  }
}

TEST(AddressTest, KnowsWhatOtherMachinesCanReach) {
  for (const char* address :
       {"", "8470", "127.0.0.1:1", "127.9.9.9:1", "localhost:1", "[::1]:1", "unix:/s"}) {
    EXPECT_FALSE(IsExposed(address)) << address;
  }
  for (const char* address : {"0.0.0.0:1", "[::]:1", "10.0.0.1:1", "127.example.com:1", "host:1"}) {
    EXPECT_TRUE(IsExposed(address)) << address;
  }
}

TEST(ErrorTextTest, IsShortAsciiThatKeepsBothEnds) {
  EXPECT_EQ(ErrorText(absl::UnknownError("a\xff")), "a\\377");
  EXPECT_THAT(ErrorText(absl::UnknownError("start" + std::string(9000, '.') + "end")),
              AllOf(StartsWith("start"), EndsWith("end"), SizeIs(2560)));
}

TEST(RegistryTest, DropsTheLeastRecentlyUsed) {
  Registry<int> registry({.entries = 2, .bytes = 100});
  registry.Add("a", std::make_shared<int>(1), 10);
  registry.Add("b", std::make_shared<int>(2), 10);
  EXPECT_EQ(*registry.Add("a", std::make_shared<int>(9), 10), 1);
  registry.Add("c", std::make_shared<int>(3), 10);
  EXPECT_EQ(registry.Find("b"), nullptr);
  EXPECT_NE(registry.Find("a"), nullptr);

  registry.Add("huge", std::make_shared<int>(6), 500);
  EXPECT_EQ(registry.Find("a"), nullptr);
  EXPECT_EQ(*registry.Remove("huge"), 6);
  registry.Add("d", std::make_shared<int>(4), 50);
  registry.Add("e", std::make_shared<int>(5), 50);
  EXPECT_THAT(registry.List(), SizeIs(2));
}

}  // namespace
}  // namespace kiln

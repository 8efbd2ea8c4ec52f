#include <grpcpp/client_context.h>

#include <future>

#include "google/protobuf/text_format.h"
#include "proto/master_service.grpc.pb.h"
#include "proto/tensor_codec.h"
#include "tests/server/rpc/daemon_fixture.h"

namespace kiln {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Stub = tensorflow::MasterService::Stub;

constexpr char kNegation[] = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
  node { name: "y" op: "Neg" input: "x" device: "/cpu:1" attr { key: "T" value { type: DT_INT32 } } }
)";
constexpr char kStep[] = "feed { name: 'x:0' tensor { dtype: DT_INT32 int_val: 3 } } fetch: 'y' ";

int64_t ValueOf(const proto::TensorProto& tensor) {
  return TensorDecoder().Decode(tensor)->IntAt(0);
}

class MasterServiceTest : public DaemonTest {
 protected:
  MasterServiceTest() { Open(kNegation); }

  // `text` is the request, to which the current session's handle is added if it has that field.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const std::string& text = "") {
    Request request;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request)) << text;
    if constexpr (requires { request.session_handle(); }) request.set_session_handle(handle_);
    grpc::ClientContext context;
    Response response;
    const grpc::Status status = (Stub(NewChannel()).*method)(&context, request, &response);
    if (status.ok()) return response;
    return absl::Status(static_cast<StatusCode>(status.error_code()), status.error_message());
  }

  void Open(const std::string& nodes, const std::string& config = "") {
    handle_ = Call(&Stub::CreateSession, "graph_def {" + nodes + "} config {" + config + "}")
                  .value()
                  .session_handle();
  }

  std::string handle_;
};

TEST_F(MasterServiceTest, ResultsAreNamedAsRequested) {
  ASSERT_OK_AND_ASSIGN(const auto response,
                       Call(&Stub::RunStep, kStep + std::string("fetch: 'y:0'")));
  ASSERT_EQ(response.tensor_size(), 2);
  EXPECT_EQ(response.tensor(0).name(), "y");
  EXPECT_EQ(response.tensor(1).name(), "y:0");
  EXPECT_EQ(ValueOf(response.tensor(1).tensor()), -3);
}

TEST_F(MasterServiceTest, AnEmptyGraphGrowsVersionByVersion) {
  Open("");
  const std::string extension = absl::StrFormat("graph_def { %s }", kNegation);
  EXPECT_THAT(Call(&Stub::RunStep, kStep), StatusIs(StatusCode::kNotFound));
  EXPECT_EQ(Call(&Stub::ExtendSession, extension)->new_graph_version(), 1);
  EXPECT_THAT(Call(&Stub::ExtendSession, extension), StatusIs(StatusCode::kAborted, "version"));
  EXPECT_THAT(Call(&Stub::ExtendSession, extension + "current_graph_version: 1"),
              StatusIs(StatusCode::kInvalidArgument, "same name"));
  EXPECT_THAT(Call(&Stub::RunStep, kStep), IsOk());
}

TEST_F(MasterServiceTest, ErrorsCanGoInTheBodyAndTagTheirNode) {
  ASSERT_OK_AND_ASSIGN(const auto response,
                       Call(&Stub::RunStep, "fetch: 'y' store_errors_in_response_body: true"));
  EXPECT_EQ(response.status_code(), static_cast<int>(StatusCode::kInvalidArgument));
  EXPECT_THAT(response.status_error_message(), HasSubstr("[[{{node x}}]]"));
  EXPECT_THAT(Call(&Stub::RunStep, "feed { name: 'x' } fetch: 'y'"),
              StatusIs(StatusCode::kInvalidArgument, "feed \"x\": the tensor has no dtype"));
}

TEST_F(MasterServiceTest, ARepeatedRequestIdIsRefused) {
  const std::string step = kStep + std::string("request_id: 42");
  EXPECT_THAT(Call(&Stub::RunStep, step), IsOk());
  EXPECT_THAT(Call(&Stub::RunStep, step), StatusIs(StatusCode::kAborted, "42"));
}

TEST_F(MasterServiceTest, CallablesArePositional) {
  EXPECT_EQ(Call(&Stub::MakeCallable, "options { feed: 'x' fetch: 'y' }")->handle(), 0);
  const std::string run = "handle: 0 feed { dtype: DT_INT32 int_val: 5 }";
  EXPECT_EQ(ValueOf(Call(&Stub::RunCallable, run)->fetch(0)), -5);
  EXPECT_THAT(Call(&Stub::RunCallable), StatusIs(StatusCode::kInvalidArgument, "expected 1 feeds"));
  EXPECT_THAT(Call(&Stub::ReleaseCallable), IsOk());
  EXPECT_THAT(Call(&Stub::RunCallable, run), StatusIs(StatusCode::kInvalidArgument, "no callable"));
  EXPECT_THAT(Call(&Stub::MakeCallable, "options { fetch: 'z' }"), StatusIs(StatusCode::kNotFound));
}

TEST_F(MasterServiceTest, ReportsDevicesTimingsAndPartitions) {
  constexpr char kCpu1[] = "/job:localhost/replica:0/task:0/device:CPU:1";
  EXPECT_EQ(Call(&Stub::ListDevices)->local_device(1).name(), kCpu1);
  ASSERT_OK_AND_ASSIGN(
      const auto response,
      Call(&Stub::RunStep,
           kStep + std::string("options { trace_level: 3 output_partition_graphs: true }")));
  const proto::DeviceStepStats& stats = response.metadata().step_stats().dev_stats(0);
  EXPECT_EQ(stats.device(), kCpu1);
  EXPECT_EQ(stats.node_stats(0).timeline_label(), "y = Neg(x)");
  const proto::NodeDef& node = response.metadata().partition_graphs(0).node(0);
  EXPECT_EQ(node.device(), kCpu1);
  EXPECT_THAT(node.input(), ElementsAre("x"));
}

TEST_F(MasterServiceTest, ClosingCancelsRunningSteps) {
  StallNextCluster();
  auto step = std::async(std::launch::async, [&] { return Call(&Stub::RunStep, kStep); });
  stalled_.WaitForNotification();
  EXPECT_THAT(Call(&Stub::CloseSession), IsOk());
  EXPECT_THAT(step.get(), StatusIs(StatusCode::kCancelled, "closed"));
  EXPECT_THAT(Call(&Stub::CloseSession), StatusIs(StatusCode::kAborted));
}

TEST_F(MasterServiceTest, ResetClosesEverySession) {
  EXPECT_THAT(Call(&Stub::Reset), IsOk());
  EXPECT_THAT(Call(&Stub::RunStep, kStep), StatusIs(StatusCode::kAborted, "unknown"));
}

TEST_F(MasterServiceTest, TheSessionsTimeoutEndsAStep) {
  StallNextCluster();
  Open(kNegation, "operation_timeout_in_ms: 20");
  EXPECT_THAT(Call(&Stub::RunStep, kStep), StatusIs(StatusCode::kDeadlineExceeded));
}

TEST_F(MasterServiceTest, APartialRunEndsWithItsLastFetch) {
  ASSERT_OK_AND_ASSIGN(const auto setup, Call(&Stub::PartialRunSetup, "feed: 'x:0' fetch: 'y'"));
  const std::string step = kStep + ("partial_run_handle: '" + setup.partial_run_handle() + "'");
  ASSERT_OK_AND_ASSIGN(const auto response, Call(&Stub::RunStep, step));
  EXPECT_EQ(ValueOf(response.tensor(0).tensor()), -3);
  EXPECT_THAT(Call(&Stub::RunStep, step), StatusIs(StatusCode::kInvalidArgument, "no partial run"));
}

TEST_F(MasterServiceTest, APartialRunUsesEachFeedOnceAndEndsIfItFails) {
  Open(R"(
    node { name: "a" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
    node { name: "b" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
    node { name: "y" op: "Div" input: ["a", "b"] attr { key: "T" value { type: DT_INT32 } } })");
  ASSERT_OK_AND_ASSIGN(const auto setup,
                       Call(&Stub::PartialRunSetup, "feed: ['a:0', 'b:0'] fetch: 'y'"));
  const auto feed_zero = [&](const std::string& name) {
    return Call(&Stub::RunStep, "feed { name: '" + name + "' tensor { dtype: DT_INT32 } } " +
                                    "partial_run_handle: '" + setup.partial_run_handle() + "'");
  };
  EXPECT_THAT(feed_zero("a:0"), IsOk());
  for (const char* name : {"a", ":0", ""}) {
    EXPECT_THAT(feed_zero(name), StatusIs(StatusCode::kInvalidArgument, "has been used"));
  }
  EXPECT_THAT(feed_zero("b:0"), StatusIs(StatusCode::kInvalidArgument, "zero"));
  EXPECT_THAT(feed_zero("b:0"), StatusIs(StatusCode::kInvalidArgument, "no partial run"));
}

TEST_F(MasterServiceTest, ATensorThatIsFetchedOftenCountsEachTime) {
  Open(R"(node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_STRING } }
                 attr { key: "value" value { tensor { dtype: DT_STRING string_val: ")" +
       std::string(1 << 20, 'a') + "\" } } } }");
  std::string step;
  for (int i = 0; i < 2048; ++i) step += "fetch: 'c' ";
  EXPECT_THAT(Call(&Stub::RunStep, step), StatusIs(StatusCode::kResourceExhausted));
  EXPECT_THAT(Call(&Stub::RunStep, "fetch: ['c', 'c']"), IsOk());
}

}  // namespace
}  // namespace kiln

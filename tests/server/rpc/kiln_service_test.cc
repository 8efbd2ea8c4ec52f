// Our API as messages, for what the client library never sends.
#include <grpcpp/client_context.h>

#include <map>
#include <vector>

#include "google/protobuf/text_format.h"
#include "proto/kiln.grpc.pb.h"
#include "tests/server/rpc/daemon_fixture.h"

namespace kiln {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

class KilnServiceTest : public DaemonTest {
 protected:
  KilnServiceTest() { EXPECT_THAT(NewClient().Register(Echo()), IsOk()); }

  // Starts an echo whose feed of two floats follows as content.
  static std::string Start(int id, const std::string& more = "", int content_bytes = 8) {
    return absl::StrFormat(R"(run_id: %d start { graph_id: "%s" fetches: "y" %s feeds {
        name: "x" content_bytes: %d tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } } } } })",
                           id, Echo().id(), more, content_bytes);
  }

  static std::string Content(int id, int bytes = 8) {
    return absl::StrFormat("run_id: %d content: '%s'", id, std::string(bytes, 'x'));
  }

  // Makes one Pipeline call, and records how each run ended in `ends_`.
  grpc::Status Converse(const std::vector<std::string>& requests) {
    grpc::ClientContext context;
    const auto call = stub_->Pipeline(&context);
    for (const std::string& request : requests) call->Write(Parse<v1::PipelineRequest>(request));
    call->WritesDone();
    for (v1::RunResponse response; call->Read(&response);) {
      if (!response.has_end()) continue;
      const v1::RunEnd& end = response.end();
      ends_[response.run_id()] =
          absl::Status(absl::StatusCode{end.code()}, end.message()).ToString();
    }
    return call->Finish();
  }

  std::unique_ptr<v1::Kiln::Stub> stub_ = v1::Kiln::NewStub(NewChannel());
  std::map<uint64_t, std::string> ends_;
};

TEST_F(KilnServiceTest, AGraphsIdIsTheSha256OfItsBytes) {
  grpc::ClientContext context;
  v1::GraphInfo info;
  const auto call = stub_->RegisterGraph(&context, &info);
  for (const char* piece : {"node { name: ", "", "'a' op: 'NoOp' }"}) {
    v1::RegisterGraphRequest request;
    request.set_graph_def(piece);
    call->Write(request);
  }
  call->WritesDone();
  ASSERT_TRUE(call->Finish().ok());
  EXPECT_EQ(info.graph_id(), "e8fa984583f28420bdbd797015ee53800ec328f603eabe8ef1a09edba27cd05e");
  EXPECT_EQ(info.node_count(), 1);
}

TEST_F(KilnServiceTest, RunSendsTheGraphsIdAndBlamesTheNode) {
  v1::RunRequest request;
  request.set_graph_def(std::string(Echo().bytes()));
  request.add_fetches("y");
  grpc::ClientContext context;
  const auto call = stub_->Run(&context, request);
  std::vector<v1::RunResponse> responses;
  for (v1::RunResponse response; call->Read(&response);) responses.push_back(response);
  EXPECT_EQ(call->Finish().error_code(), grpc::StatusCode::INVALID_ARGUMENT);
  ASSERT_EQ(responses.size(), 2);
  EXPECT_EQ(responses[0].graph().graph_id(), Echo().id());
  EXPECT_EQ(responses[1].end().node(), "x");
}

TEST_F(KilnServiceTest, BadContentFailsOnlyItsOwnRun) {
  EXPECT_TRUE(Converse({Start(1), Content(1, 9),                           //
                        Start(2, "", /*content_bytes=*/7), Content(2, 7),  //
                        Start(3), Content(3, 4),                           //
                        Start(4), "run_id: 4 cancel {}", Content(4),       //
                        "run_id: 5 start { graph_id: 'absent' }",          //
                        Start(6), Content(6, 3), Content(6, 5),            //
                        Start(7)})
                  .ok());
  EXPECT_THAT(ends_, ElementsAre(Pair(1, HasSubstr("feed \"x\": expected 8 more bytes")),
                                 Pair(2, HasSubstr("feed \"x\": expected 8 bytes")),
                                 Pair(3, HasSubstr("did not all follow")),
                                 Pair(4, HasSubstr("CANCELLED")), Pair(5, HasSubstr("NOT_FOUND")),
                                 Pair(6, "OK"), Pair(7, HasSubstr("did not all follow"))));
}

TEST_F(KilnServiceTest, ARunsOwnTimeoutEndsIt) {
  StallNextCluster();
  EXPECT_TRUE(Converse({Start(1, "timeout_ms: 20"), Content(1)}).ok());
  EXPECT_THAT(ends_[1], HasSubstr("DEADLINE_EXCEEDED"));
}

TEST_F(KilnServiceTest, ABreachOfTheProtocolEndsTheCall) {
  StallNextCluster();
  EXPECT_THAT(Converse({Start(1), Content(1), Start(1)}).error_message(), HasSubstr("again"));
  EXPECT_THAT(ends_[1], HasSubstr("CANCELLED"));
  EXPECT_EQ(Converse({"run_id: 1"}).error_code(), grpc::StatusCode::INVALID_ARGUMENT);
}

}  // namespace
}  // namespace kiln

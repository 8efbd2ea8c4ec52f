// State that outlives a run, or comes from a file.
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "server/engine/session.h"
#include "tests/compiler/partition/test_graph.h"
#include "tests/server/engine/spied_engine.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using enum absl::StatusCode;

class StateTest : public testing::Test {
 protected:
  static absl::StatusOr<Tensor> FetchY(Session& session) {
    KILN_ASSIGN_OR_RETURN(const auto program, session.Prepare({.fetches = {"y"}}));
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> values, program->Fetch({}));
    return values[0];
  }

  // Looks "b" and "z" up in a table of the line numbers of `text`.
  absl::StatusOr<Tensor> LookUp(const std::string& text, bool granted = true) {
    std::string folder = testing::TempDir() + "vocabularyXXXXXX";
    KILN_CHECK(mkdtemp(folder.data()) != nullptr);
    std::ofstream(folder + "/words") << text;
    FileAccess files;
    if (granted) KILN_RETURN_IF_ERROR(files.Grant(folder, FileAccess::kRead));

    TestGraph graph;
    graph.Const("path", Tensor::FromStrings({}, {folder + "/words"}))
        .Const("keys", Tensor::FromStrings({2}, {"b", "z"}))
        .Const("unknown", Tensor::FromInts({DType::kI64}, {-1}))
        .Op("table", "HashTable", {}, {{"key_dtype", DType::kString}, {"value_dtype", DType::kI64}})
        .Op("fill", "InitializeTableFromTextFile", {"table", "path"},
            {{"key_index", int64_t{-2}}, {"value_index", int64_t{-1}}})
        .Op("y", "LookupTableFind", {"table", "keys", "unknown", "^fill"},
            {{"Tin", DType::kString}, {"Tout", DType::kI64}});
    Session session(*engine_, graph.Share(),
                    std::make_shared<SessionState>(std::make_shared<ResourceStore>(), files));
    absl::StatusOr<Tensor> found = FetchY(session);
    std::filesystem::remove_all(folder);
    return found;
  }

  Spies spies_;
  std::unique_ptr<Engine> engine_ = NewSpiedEngine(spies_);
};

TEST_F(StateTest, ReadsAVocabularyWhereGranted) {
  ASSERT_OK_AND_ASSIGN(const Tensor ids, LookUp("a\r\nb\r\nc"));
  EXPECT_THAT(ids.ToInts(), testing::ElementsAre(1, -1));
  EXPECT_THAT(LookUp("a\n\nb\n"), StatusIs(kInvalidArgument, "line 2"));
  EXPECT_THAT(LookUp("a\n", /*granted=*/false), StatusIs(kPermissionDenied));
}

TEST_F(StateTest, ARandomStreamContinuesWithinItsSession) {
  TestGraph graph;
  graph.Const("shape", Ints({1}, {5}))
      .Op("y", "RandomUniform", {"shape"},
          {{"T", DType::kI32},
           {"dtype", DType::kF32},
           {"seed", int64_t{1}},
           {"seed2", int64_t{2}}});
  Session session(*engine_, graph.Share());
  Session other(*engine_, graph.Share());
  ASSERT_OK_AND_ASSIGN(const Tensor first, FetchY(session));
  EXPECT_TRUE(Near(FetchY(session).value(), Floats({5}, {0.15982985, 0.39126372, 0.9523847,
                                                         0.5843681, 0.7269217})));  // TensorFlow's.
  EXPECT_TRUE(Near(FetchY(other).value(), first));
}

}  // namespace
}  // namespace kiln

// Splits the gradient of a branch, or of a loop's turn, into two functions.
//
// The forward function records on a tape every value that the backward one reads. Nothing is run
// twice, so effects, random numbers and variables that have changed since do no harm.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "compiler/graph/function.h"
#include "compiler/partition/backward_pass.h"

namespace kiln {

class TapedFunction final : public BackwardGraph {
 public:
  // Fails unless the function has that many arguments and results.
  static absl::StatusOr<std::unique_ptr<TapedFunction>> Open(
      const std::shared_ptr<const FunctionLibrary>& library, const FunctionRef& ref, size_t args,
      size_t results);
  ~TapedFunction() override;

  // Expanded. The feeds and fetches of its cut are the arguments and results.
  GraphEditor& forward() { return forward_; }
  const Branches& branches() const { return branches_; }

  // These build the backward function, whose first argument is the tape.
  OpId Add(OpNode node, OpId forward_node) override;
  Endpoint Forward(Endpoint value) override;
  Endpoint AddArg(DType dtype);
  void AddResult(Endpoint value, DType dtype);

  // Call one of these, once, for the forward and the backward function. A branch returns the tape
  // last. A turn has it as its last state, and the backward turn as its first.
  using Pair = std::pair<FunctionRef, FunctionRef>;
  absl::StatusOr<Pair> FinishBranch() { return Finish({}); }
  absl::StatusOr<Pair> FinishTurn();

 private:
  TapedFunction(std::string name, const CutGraph& forward);

  Endpoint Record(Endpoint value, DType dtype);
  absl::StatusOr<Pair> Finish(std::vector<Endpoint> earlier);

  const std::string name_;
  GraphEditor forward_;
  const Branches branches_;
  std::vector<Endpoint> recorded_;
  std::vector<DType> recorded_dtypes_;
  absl::flat_hash_map<Endpoint, Endpoint> replayed_;

  std::vector<OpNode> nodes_;
  absl::flat_hash_set<std::string> names_;
  Function backward_;
  OpId replay_;
};

}  // namespace kiln

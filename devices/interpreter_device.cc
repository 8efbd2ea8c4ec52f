#include "devices/interpreter_device.h"

#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/status.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/interpreter.h"

namespace kiln {
namespace {

class InterpretedCluster final : public Executable {
 public:
  explicit InterpretedCluster(Graph graph)
      : graph_(std::move(graph)), live_(graph_.Live()), users_(graph_.Users()) {}

  absl::Status Run(absl::Span<const Tensor> args, const RunHooks& hooks) const override {
    std::vector<Tensor> values(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!live_[id]) continue;
      if (hooks.interrupted) KILN_RETURN_IF_ERROR(hooks.interrupted());
      const Node& node = graph_[id];
      const absl::Time start = absl::Now();
      KILN_ASSIGN_OR_RETURN(values[id], Step(id, args, values));
      if (hooks.on_kernel && node.origin != kNoOrigin) {
        hooks.on_kernel({InfoOf(node.prim).name, {&node.origin, 1}, start, absl::Now()});
      }
      for (int i = 0; i < graph_.results().size(); ++i) {
        if (graph_.results()[i] == id && node.type.dtype != DType::kToken) {
          hooks.on_result(i, values[id]);
        }
      }
    }
    return absl::OkStatus();
  }

 private:
  // Computes a node, and frees the operands that it is the last to read.
  absl::StatusOr<Tensor> Step(NodeId id, absl::Span<const Tensor> args,
                              std::vector<Tensor>& values) const {
    const Node& node = graph_[id];
    if (node.prim == Prim::kParam) return args[node.attrs.index];
    std::vector<Tensor> inputs;
    for (NodeId input : node.inputs) inputs.push_back(values[input]);
    for (NodeId input : node.inputs) {
      if (users_[input].back() == id) values[input] = {};
    }
    return Evaluate(graph_, node, inputs);
  }

  const Graph graph_;
  const std::vector<bool> live_;
  const std::vector<NodeIds> users_;
};

class InterpreterDevice final : public Device {
 public:
  std::string type() const override { return "CPU"; }

  double Estimate(const Graph& cluster) const override {
    constexpr double kOperationsPerMicrosecond = 50;
    return CountOperations(cluster) / kOperationsPerMicrosecond;
  }

  absl::StatusOr<std::unique_ptr<Executable>> Compile(Graph cluster) override {
    return std::make_unique<InterpretedCluster>(std::move(cluster));
  }
};

}  // namespace

std::unique_ptr<Device> NewInterpreterDevice() { return std::make_unique<InterpreterDevice>(); }

}  // namespace kiln

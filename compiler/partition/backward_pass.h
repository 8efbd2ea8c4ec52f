// Reverse-mode differentiation of an op graph.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/partition/gradient_flow.h"

namespace kiln {

// Where the nodes of a backward pass go: into the forward graph, or into a function of their own.
class BackwardGraph {
 public:
  virtual ~BackwardGraph() = default;
  virtual OpId Add(OpNode node, OpId forward_node) = 0;
  // What those nodes read for a value of the forward graph.
  virtual Endpoint Forward(Endpoint value) = 0;
};

// Cotangents are endpoints of the backward graph, and each is live exactly when its value is.
class BackwardPass {
 public:
  // `flow` has been spread. Branches and loops of `graph` are changed to keep a tape.
  BackwardPass(GraphEditor& graph, const GradientFlow& flow, const Branches& branches,
               BackwardGraph& backward)
      : graph_(graph), flow_(flow), branches_(branches), backward_(backward) {}

  void Seed(Endpoint value, Endpoint cotangent);
  // UNIMPLEMENTED if the way leads through an op with no gradient, which is named.
  absl::Status Run();
  // Zeros if nothing has reached the value.
  Endpoint GradientOf(Endpoint value, DType dtype);

 private:
  // One node, with its outputs that have a cotangent and its inputs that want one.
  struct Step {
    OpId id;
    const BoundOp& op;
    std::vector<int64_t> ports;
    std::vector<int64_t> wanted;
  };

  absl::Status Differentiate(const Step& step);
  void Vjp(const Step& step, const OpNode& forward, const BoundOp& op);
  absl::Status Gather(const Step& step);
  void Switch(const Step& step);
  void Merge(const Step& step);
  void CustomGradient(const Step& step);
  absl::Status Conditional(const Step& step);
  absl::Status Loop(const Step& step);

  Endpoint Add(OpId forward_node, std::string op, std::vector<Endpoint> inputs, AttrMap attrs);
  Endpoint Forward(Endpoint value) { return backward_.Forward(value); }
  Endpoint Zeros(Endpoint like, DType dtype);
  Endpoint Cotangent(Endpoint value) { return GradientOf(value, flow_.GradientDType(value)); }
  std::vector<DType> CotangentDTypes(const Step& step) const;
  std::vector<DType> GradientDTypes(const Step& step) const;
  // Gives input `i` a share that is live when the node is.
  void Share(const Step& step, int64_t i, Endpoint share);

  GraphEditor& graph_;
  const GradientFlow& flow_;
  const Branches& branches_;
  BackwardGraph& backward_;
  absl::flat_hash_map<Endpoint, std::vector<Endpoint>> shares_;
};

}  // namespace kiln

#include "tests/compiler/partition/test_graph.h"

#include <utility>

#include "base/status.h"
#include "tests/support/tensors.h"

namespace kiln {

TestGraph& TestGraph::On(std::string device) {
  device_ = std::move(device);
  return *this;
}

TestGraph& TestGraph::Input(const std::string& name, DType dtype) {
  return Op(name, "Placeholder", {}, {{"dtype", dtype}});
}

TestGraph& TestGraph::Const(const std::string& name, const Tensor& value) {
  return Op(name, "Const", {}, {{"dtype", value.dtype()}, {"value", value}});
}

TestGraph& TestGraph::Assert(const std::string& name, const std::string& condition) {
  return Op(name, "Assert", {condition}, {{"T", EmptyList()}});
}

TestGraph& TestGraph::Op(const std::string& name, const std::string& op,
                         const std::vector<std::string>& inputs, AttrMap attrs) {
  OpNode node{.name = name, .op = op, .device = device_, .attrs = std::move(attrs)};
  node.attrs.try_emplace("T", DType::kF32);
  for (const std::string& input : inputs) {
    if (input.starts_with('^')) {
      node.control_inputs.push_back(graph_.FindNode(input.substr(1)).value());
    } else {
      node.inputs.push_back(graph_.FindEndpoint(input).value());
    }
  }
  KILN_CHECK(graph_.Add(std::move(node)).ok());
  return *this;
}

AttrMap With(const std::string& name) {
  return {{"_class", std::vector<std::string>{"loc:@" + name}}};
}

Tensor Floats(Dims dims, const std::vector<double>& values) {
  return MakeTensor(DType::kF32, std::move(dims), values);
}

Tensor Ints(Dims dims, const std::vector<double>& values) {
  return MakeTensor(DType::kI32, std::move(dims), values);
}

Tensor Bool(bool value) { return MakeTensor(DType::kBool, {}, {value ? 1.0 : 0.0}); }

TestGraph TwoMatMuls(bool fed) {
  TestGraph graph;
  double value = 0;
  for (const char* name : {"a", "b", "c", "d"}) {
    fed ? graph.Input(name) : graph.Const(name, Floats({1, 1}, {++value}));
  }
  graph.On("Device0").Op("MatMul0", "MatMul", {"a", "b"});
  graph.On("Device1").Op("MatMul1", "MatMul", {"c", "d"});
  return graph.Op("MatMulCombined", "MatMul", {"MatMul0", "MatMul1"});
}

}  // namespace kiln

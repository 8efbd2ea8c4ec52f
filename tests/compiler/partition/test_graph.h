// Writes op graphs briefly.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "compiler/graph/op_graph.h"

namespace kiln {

class TestGraph {
 public:
  // Pins the nodes that follow. Empty leaves them free.
  TestGraph& On(std::string device);

  TestGraph& Input(const std::string& name, DType dtype = DType::kF32);
  TestGraph& Const(const std::string& name, const Tensor& value);
  TestGraph& Assert(const std::string& name, const std::string& condition);
  // An input is "node", "node:1" or "^node". `T` is float32 unless given.
  TestGraph& Op(const std::string& name, const std::string& op,
                const std::vector<std::string>& inputs, AttrMap attrs = {});

  const OpGraph& operator*() const { return graph_; }
  std::shared_ptr<const OpGraph> Share() const { return std::make_shared<OpGraph>(graph_); }

 private:
  OpGraph graph_;
  std::string device_;
};

// The attributes that put a node in the colocation group `name`.
AttrMap With(const std::string& name);

Tensor Floats(Dims dims, const std::vector<double>& values);
Tensor Ints(Dims dims, const std::vector<double>& values);
Tensor Bool(bool value);

// Two products on different devices, and a third that combines them on the second. `a` to `d` are
// placeholders if `fed`, and otherwise constants that make the three [[2]], [[12]] and [[24]].
TestGraph TwoMatMuls(bool fed);

}  // namespace kiln

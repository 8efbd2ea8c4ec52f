#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/tensor.h"
#include "client/graph.h"

namespace kiln::proto {
class GraphDef;
}

namespace kiln::client {

// A declared shape, in which -1 is an unknown extent.
struct Shape {
  Dims dims;
};

using AttrValue = std::variant<bool, int64_t, float, std::string, DType, Shape, Tensor,
                               std::vector<int64_t>, std::vector<float>, std::vector<DType>>;
using Attrs = std::vector<std::pair<std::string, AttrValue>>;

// Writes a GraphDef node by node. It knows no ops, so the daemon does the checking. Each method
// that adds a node returns its name, for use as an input.
//
//   GraphBuilder builder;
//   std::string x = builder.Placeholder("x", DType::kF32, {-1, 4});
//   builder.Op("y", "Relu", {x}, {{"T", DType::kF32}});
//   Graph graph = builder.Build();
class GraphBuilder {
 public:
  GraphBuilder();
  ~GraphBuilder();

  // Pins the nodes added from now on, as to "Device1" or "/device:CPU:1". Empty leaves them free.
  void SetDevice(std::string device) { device_ = std::move(device); }

  // An input is "node", "node:1", or "^node" for a control edge. Attributes that have a default may
  // be left out.
  std::string Op(const std::string& name, const std::string& op,
                 const std::vector<std::string>& inputs, const Attrs& attrs = {});
  std::string Const(const std::string& name, const Tensor& value);
  std::string Placeholder(const std::string& name, DType dtype, Dims dims);

  // A node whose output i is the gradient of the sum of `y`'s elements with respect to `xs[i]`: a
  // tensor, or a variable. All hold `dtype`.
  std::string Gradients(const std::string& name, const std::string& y,
                        const std::vector<std::string>& xs, DType dtype = DType::kF32);

  // The same calls always give the same bytes, and so the same id.
  Graph Build() const;

 private:
  std::unique_ptr<proto::GraphDef> graph_;
  std::string device_;
};

}  // namespace kiln::client

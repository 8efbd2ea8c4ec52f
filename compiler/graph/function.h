// Functions, as a graph's library holds them and as they run.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compiler/graph/op_graph.h"

namespace kiln {

// A function as TensorFlow writes it. Its attributes may be placeholders, and its edges are names,
// as their ports depend on those. compiler/partition/instantiate.h makes it a Function.
struct FunctionTemplate {
  struct Arg {
    std::string name;
    DType dtype = DType::kInvalid;  // Unless an attribute gives it.
    std::string type_attr;
    std::string number_attr;
    std::string type_list_attr;
  };
  struct Node {
    OpNode node;                      // Without edges.
    std::vector<std::string> inputs;  // "arg", "node:output:index" or "^node".
  };

  std::string name;
  std::vector<Arg> args;
  std::vector<Node> nodes;
  std::vector<std::string> result_names;
  std::vector<std::string> results;  // Named as inputs are.
  std::vector<std::string> targets;  // Nodes that every call runs.
  std::string gradient;              // The name of a function to differentiate it by, if any.
};

struct FunctionLibrary {
  std::map<std::string, std::shared_ptr<const FunctionTemplate>, std::less<>> functions;
};

// A graph with a way in and a way out. Each argument is the output of a Placeholder.
struct Function {
  std::shared_ptr<const OpGraph> graph;
  std::vector<Endpoint> args;
  std::vector<Endpoint> results;
  std::vector<OpId> targets;
};

}  // namespace kiln

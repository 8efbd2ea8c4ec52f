#include "server/rpc/registry.h"

#include <variant>

namespace kiln {
namespace {

int64_t TensorBytes(const Tensor& tensor) {
  int64_t bytes = tensor.bytes();
  if (tensor.dtype() != DType::kString) return bytes;
  for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
    bytes += static_cast<int64_t>(sizeof(std::string) + tensor.StringAt(i).size());
  }
  return bytes;
}

}  // namespace

int64_t GraphBytes(const OpGraph& graph) {
  constexpr int64_t kBytesPerNode = 1024;
  int64_t bytes = graph.size() * kBytesPerNode;
  for (OpId id = 0; id < graph.size(); ++id) {
    bytes += std::ssize(graph.node(id).name);
    for (const auto& [name, attr] : graph.node(id).attrs) {
      if (const auto* text = std::get_if<std::string>(&attr)) bytes += std::ssize(*text);
      if (const auto* tensor = std::get_if<Tensor>(&attr)) bytes += TensorBytes(*tensor);
    }
  }
  return bytes;
}

}  // namespace kiln

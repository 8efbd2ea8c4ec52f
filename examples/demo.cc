// Runs two matrix products on two devices and multiplies their results, printing each result as it
// arrives.
//
//   Device0   MatMul0 = A0 * B0 ----.
//                                    v
//   Device1   MatMul1 = A1 * B1 --> MatMulCombined
#include <cstdio>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/client.h"
#include "client/graph_builder.h"

namespace {

using kiln::DType;
using kiln::client::GraphBuilder;

std::string Matrix(GraphBuilder& builder, const std::string& name,
                   const std::vector<double>& values) {
  return builder.Const(name, kiln::Tensor::FromDoubles({DType::kF32, {2, 2}}, values));
}

std::string MatMul(GraphBuilder& builder, const std::string& name,
                   const std::vector<std::string>& inputs) {
  return builder.Op(name, "MatMul", inputs, {{"T", DType::kF32}});
}

kiln::client::Graph TwoTowers() {
  GraphBuilder builder;
  builder.SetDevice("Device0");
  const std::string left =
      MatMul(builder, "MatMul0",
             {Matrix(builder, "A0", {1, 2, 3, 4}), Matrix(builder, "B0", {5, 6, 7, 8})});
  builder.SetDevice("Device1");
  const std::string right =
      MatMul(builder, "MatMul1",
             {Matrix(builder, "A1", {0, 1, 1, 0}), Matrix(builder, "B1", {2, 0, 0, 3})});
  MatMul(builder, "MatMulCombined", {left, right});
  return builder.Build();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') {
    absl::FPrintF(stderr, "usage: kiln_demo HOST:PORT\n");
    return 2;
  }
  const kiln::client::Client client(argv[1]);
  for (const absl::StatusOr<kiln::client::Result>& result :
       client.Run(TwoTowers(), {.fetches = {"MatMul0", "MatMul1", "MatMulCombined"}})) {
    if (!result.ok()) {
      absl::FPrintF(stderr, "kiln_demo: %s\n", result.status().ToString());
      return 1;
    }
    absl::PrintF("%-14s  %s  cluster %d  %s {%s}\n", result->name, result->device, result->cluster,
                 Print(result->value.type()), PrintElements(result->value, 4));
    std::fflush(stdout);
  }
  return 0;
}

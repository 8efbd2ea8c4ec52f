// Trains a two-layer network to tell whether a point lies inside a circle, and saves its weights as
// a checkpoint that TensorFlow can restore. The daemon works out the gradients.
#include <cstdio>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "client/client.h"
#include "client/graph_builder.h"

namespace {

using kiln::Dims;
using kiln::DType;
using kiln::Tensor;
using kiln::client::GraphBuilder;
using Names = std::vector<std::string>;

constexpr int64_t kHidden = 32;
constexpr int64_t kBatch = 256;
constexpr int kSteps = 500;
constexpr double kLearningRate = 0.5;

Tensor Uniform(Dims dims, std::mt19937& random) {
  std::vector<double> values(kiln::NumElements(dims));
  for (double& value : values) value = std::uniform_real_distribution<double>(-1, 1)(random);
  return Tensor::FromDoubles({DType::kF32, std::move(dims)}, values);
}

Tensor Labels(const Tensor& points) {
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < points.size(); i += 2) {
    const double x = points.DoubleAt(i);
    const double y = points.DoubleAt(i + 1);
    labels.push_back(x * x + y * y < 0.6 ? 1 : 0);
  }
  return Tensor::FromInts({DType::kI64, {kBatch}}, labels);
}

// A graph with the feeds "points", "labels" and "prefix", the fetch "loss", and the targets "init",
// "train" and "save".
class Network {
 public:
  kiln::client::Graph Build() {
    const std::string points = builder_.Placeholder("points", DType::kF32, {-1, 2});
    const std::string labels = builder_.Placeholder("labels", DType::kI64, {-1});
    const std::string hidden = Op("relu", "Relu", {Dense("hidden", points, 2, kHidden)});
    const std::string logits = Dense("logits", hidden, kHidden, 2);
    const std::string losses =
        Op("losses", "SparseSoftmaxCrossEntropyWithLogits", {logits, labels});
    const std::string axis = builder_.Const("axis", Tensor::FromInts({DType::kI32}, {0}));
    AddTraining(Op("loss", "Mean", {losses, axis}));
    AddSaving();
    builder_.Op("init", "NoOp", initializers_);
    return builder_.Build();
  }

 private:
  std::string Op(const std::string& name, const std::string& op, const Names& inputs) {
    return builder_.Op(name, op, inputs, {{"T", DType::kF32}});
  }

  // Returns its value.
  std::string Variable(const std::string& name, const Dims& dims) {
    const kiln::client::Attrs dtype = {{"dtype", DType::kF32}};
    variables_.push_back(
        builder_.Op(name, "VarHandleOp", {}, {dtype[0], {"shape", kiln::client::Shape{dims}}}));
    const std::string initial = builder_.Const(name + "/initial", Uniform(dims, random_));
    initializers_.push_back(
        "^" + builder_.Op(name + "/init", "AssignVariableOp", {name, initial}, dtype));
    return builder_.Op(name + "/read", "ReadVariableOp", {name}, dtype);
  }

  std::string Dense(const std::string& name, const std::string& x, int64_t in, int64_t out) {
    const std::string product =
        Op(name + "/product", "MatMul", {x, Variable(name + "/kernel", {in, out})});
    return Op(name, "BiasAdd", {product, Variable(name + "/bias", {out})});
  }

  void AddTraining(const std::string& loss) {
    const std::string gradients = builder_.Gradients("gradients", loss, variables_);
    const std::string rate =
        builder_.Const("rate", Tensor::FromDoubles({DType::kF32}, {kLearningRate}));
    Names updates;
    for (size_t i = 0; i < variables_.size(); ++i) {
      updates.push_back("^" + Op(variables_[i] + "/update", "ResourceApplyGradientDescent",
                                 {variables_[i], rate, absl::StrCat(gradients, ":", i)}));
    }
    builder_.Op("train", "NoOp", updates);
  }

  void AddSaving() {
    const Dims count = {std::ssize(variables_)};
    Names inputs = {builder_.Placeholder("prefix", DType::kString, {}),
                    builder_.Const("names", Tensor::FromStrings(count, variables_)),
                    builder_.Const("slices", Tensor::FromStrings(count, Names(variables_.size())))};
    for (const std::string& variable : variables_) inputs.push_back(variable + "/read");
    builder_.Op("save", "SaveV2", inputs,
                {{"dtypes", std::vector(variables_.size(), DType::kF32)}});
  }

  GraphBuilder builder_;
  std::mt19937 random_{1};
  Names variables_;
  Names initializers_;
};

absl::Status Train(const kiln::client::Client& client, const std::string& prefix) {
  const kiln::client::Graph graph = Network().Build();
  KILN_RETURN_IF_ERROR(client.Run(graph, {.targets = {"init"}}).Collect().status());
  std::mt19937 random(2);
  for (int step = 0; step <= kSteps; ++step) {
    const Tensor points = Uniform({kBatch, 2}, random);
    const kiln::client::RunSpec spec{.feeds = {{"points", points}, {"labels", Labels(points)}},
                                     .fetches = {"loss"},
                                     .targets = {"train"}};
    KILN_ASSIGN_OR_RETURN(const auto results, client.Run(graph, spec).Collect());
    if (step % 100 == 0) absl::PrintF("step %3d  loss %.4f\n", step, results[0].value.DoubleAt(0));
  }
  const kiln::client::RunSpec save{.feeds = {{"prefix", Tensor::FromStrings({}, {prefix})}},
                                   .targets = {"save"}};
  KILN_RETURN_IF_ERROR(client.Run(graph, save).Collect().status());
  absl::PrintF("saved %s\n", prefix);
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 || argv[1][0] == '-') {
    absl::FPrintF(stderr, "usage: kiln_train HOST:PORT CHECKPOINT_PREFIX\n");
    return 2;
  }
  const absl::Status status = Train(kiln::client::Client(argv[1]), argv[2]);
  if (!status.ok()) absl::FPrintF(stderr, "kiln_train: %s\n", status.ToString());
  return status.ok() ? 0 : 1;
}

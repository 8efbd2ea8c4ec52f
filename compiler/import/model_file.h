// A model as it is on disk: a GraphDef, a MetaGraph with its checkpoint, a SavedModel, or a file of
// TFLite or StableHLO.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/op_graph.h"

namespace kiln {

struct SignatureTensor {
  std::string name;  // In the graph.
  DType dtype = DType::kInvalid;
  PartialShape shape;
  Tensor default_value;  // An input may have one.
  std::string meaning;   // Of quantized codes, for people: "(code - 128) * 0.25".
};

// By key. A sparse tensor `k` is listed as k/indices, k/values and k/dense_shape, and any other
// composite as k/0, k/1 and so on. No output names an input's tensor.
struct ModelSignature {
  std::map<std::string, SignatureTensor> inputs;
  std::map<std::string, SignatureTensor> outputs;
};

// A run that must precede all others.
struct SetupRun {
  std::string purpose;  // "restoring the variables".
  std::string target;
  std::map<std::string, std::string> paths;  // To feed, by tensor.
  bool required = true;                      // Otherwise, only some uses of the model need it.
};

struct ModelFile {
  bool is_graph_def() const { return folder.empty() && signatures.empty(); }

  std::string folder;      // Holds its variables and assets. A lone file has none.
  std::string checkpoint;  // The prefix of its variables.
  std::shared_ptr<const OpGraph> graph;
  std::map<std::string, ModelSignature> signatures;
  std::map<std::string, std::string> signature_defs;  // Every SignatureDef, serialized.
  std::vector<SetupRun> setup;
  // Handles that signatures use and the restore op does not, each with its number in the object
  // graph. tf.saved_model.save of a Keras 3 model writes one that restores only copies of them.
  std::map<OpId, int> missed_variables;
};

// What makes a folder a model, in the order in which it is looked for.
inline constexpr const char* kModelFileNames[] = {"saved_model.pb", "saved_model.pbtxt",
                                                  "model.tflite", "model.mlir"};

// `path` is a GraphDef; X.meta, or the prefix X of its checkpoint; a file of TFLite or StableHLO;
// a saved_model.pb; or a model's folder. TensorFlow's formats may be binary or text. No variable is
// read yet. Errors start with the path.
//
// Of a SavedModel's MetaGraphs it takes the one with exactly `tags`. With none given, that is the
// only one, or else the one tagged "serve".
absl::StatusOr<ModelFile> ImportModel(const std::string& path,
                                      const std::set<std::string>& tags = {});

}  // namespace kiln

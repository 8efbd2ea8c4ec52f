// A model's inputs and outputs under the names that users know: the keys of a signature, or else
// the tensors of the graph.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/model_file.h"
#include "server/engine/program.h"

namespace kiln {

struct ModelTensor {
  std::string name;  // As the user knows it.
  Endpoint tensor;
  SignatureTensor declared;  // With its name in the graph.
};

// A graph seen through at most one of its signatures. Cheap to copy.
class ModelInterface {
 public:
  // The signature is by default "serving_default", or the only one, or else none. Fails if the file
  // lacks one that is named. `path` is for messages.
  static absl::StatusOr<ModelInterface> Choose(const ModelFile& file, const std::string& path,
                                               const std::string& signature);

  const ModelSignature& signature() const { return signature_; }  // Empty if none is in use.

  absl::StatusOr<ModelTensor> Input(const std::string& name) const;
  absl::StatusOr<ModelTensor> Output(const std::string& name) const;

  // The signature's outputs, or else a GraphDef's that are not among `feeds`.
  absl::StatusOr<std::vector<std::string>> DefaultOutputs(
      absl::Span<const std::string> feeds = {}) const;

  // The signature's inputs and the placeholders that `spec` needs and has no feed for. The former
  // may be any tensor, such as an input pipeline's, and what computes them is then not needed.
  // Fails if an unsupported op is needed even so.
  absl::StatusOr<std::vector<ModelTensor>> MissingInputs(const ProgramSpec& spec) const;

  // The inputs that `spec` reads, and that the graph itself has a default for.
  absl::StatusOr<std::vector<ModelTensor>> OptionalInputs(const ProgramSpec& spec) const;

 private:
  using Keys = std::map<std::string, SignatureTensor>;

  ModelInterface() = default;
  absl::StatusOr<ModelTensor> Find(const std::string& name, const Keys& keys) const;

  std::string path_;
  std::shared_ptr<const OpGraph> graph_;
  bool is_graph_def_ = false;
  std::string offered_;  // The names of the file's signatures.
  ModelSignature signature_;
};

}  // namespace kiln

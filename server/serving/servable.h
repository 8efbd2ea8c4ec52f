#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/lru_cache.h"
#include "compiler/import/model_file.h"
#include "proto/serving.pb.h"
#include "server/engine/engine.h"
#include "server/serving/batcher.h"
#include "server/serving/options.h"

namespace kiln {

using NamedTensors = std::map<std::string, Tensor>;

// What all served models use. Each must outlive them.
struct ServingContext {
  Engine& engine;
  Metrics& metrics;
  const ServingOptions& options;
};

// One version of a model, with variables and tables that nothing else can reach. Thread-safe.
class Servable {
 public:
  static constexpr char kDefaultSignature[] = "serving_default";

  struct Signature : ModelSignature {
    std::string name;
    std::string method_name;
    bool has_effects = false;
    // For all of its outputs; or else why it cannot run, with every op that is in the way.
    absl::StatusOr<std::shared_ptr<Batcher>> batcher = nullptr;
  };

  // Opens the SavedModel in `folder`, which must have a signature that can run. Nothing is
  // compiled yet. An error from `interrupted` ends the loading with it.
  static absl::StatusOr<std::unique_ptr<Servable>> Load(
      const ServingContext& context, std::string model, int64_t version, const std::string& folder,
      const std::function<absl::Status()>& interrupted);

  const std::string& model() const { return model_; }
  int64_t version() const { return version_; }
  const std::string& folder() const { return file_.folder; }
  const ServingOptions& options() const { return context_.options; }
  const std::map<std::string, Signature>& signatures() const { return signatures_; }
  const serving::SignatureDefMap& signature_defs() const { return signature_defs_; }

  // The default one, if `name` is empty. Protocols differ in their code for one that is `missing`.
  absl::StatusOr<const Signature*> Find(
      const std::string& name, absl::StatusCode missing = absl::StatusCode::kInvalidArgument) const;

  // Computes the named `outputs` of one of its signatures, or all if none is named.
  absl::StatusOr<NamedTensors> Run(const Signature& signature, NamedTensors inputs,
                                   std::vector<std::string> outputs, Request& request) const;

 private:
  Servable(const ServingContext& context, std::string model, int64_t version, ModelFile file);

  absl::Status AddSignatures();
  absl::StatusOr<std::shared_ptr<Batcher>> NewBatcher(const Signature& signature,
                                                      absl::Span<const std::string> outputs,
                                                      bool* has_effects = nullptr) const;

  const ServingContext context_;
  const std::string model_;
  const int64_t version_;
  const ModelFile file_;
  std::shared_ptr<SessionState> state_;
  serving::SignatureDefMap signature_defs_;
  std::map<std::string, Signature> signatures_;
  // By signature and outputs, for requests that want only some of those.
  mutable LruCache<std::pair<std::string, std::vector<std::string>>, Batcher> partial_;
};

}  // namespace kiln

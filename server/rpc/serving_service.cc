#include <string>
#include <utility>

#include "server/rpc/router.h"
#include "server/rpc/services.h"
#include "server/serving/model_server.h"

namespace kiln {
namespace {

template <typename In, typename Out>
void Add(Router& router, const ModelServer& models, const char* name, MethodTraits traits,
         absl::Status (*method)(const Servable&, In&&, Request&, Out&)) {
  router.AddUnary<In, Out>(std::string("tensorflow.serving.PredictionService/") + name,
                           {name, Role::kRun, traits},
                           [&models, method](Request& request, In& in, Out& out) {
                             return models.Call(method, std::move(in), request, out);
                           });
}

}  // namespace

void AddServingServices(Router& router, ModelServer& models) {
  Add(router, models, "Predict", kComputes | kInfers, Predict);
  Add(router, models, "Classify", kComputes | kInfers, Classify);
  Add(router, models, "Regress", kComputes | kInfers, Regress);
  Add(router, models, "MultiInference", kComputes | kInfers, MultiInference);
  Add(router, models, "GetModelMetadata", kPlain, GetModelMetadata);

  router.AddUnary<serving::GetModelStatusRequest, serving::GetModelStatusResponse>(
      "tensorflow.serving.ModelService/GetModelStatus", {"GetModelStatus", Role::kRun},
      [&](Request& request, auto& in, auto& out) {
        return models.GetStatus(in.model_spec(), request, out);
      });
  router.AddUnary<serving::ReloadConfigRequest, serving::ReloadConfigResponse>(
      "tensorflow.serving.ModelService/HandleReloadConfigRequest", {"ReloadConfig", Role::kAdmin},
      [&](Request&, auto& in, auto& out) {
        out.mutable_status();  // OK, since a failure is the call's own.
        return models.Reload(in.config());
      });
}

}  // namespace kiln

// Custom operators, whose options are a FlexBuffer: the detector's last op, and TensorFlow's own.
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "base/status.h"
#include "compiler/import/attr_value.h"
#include "compiler/import/tflite/lite_call.h"
#include "compiler/ops/registry.h"
#include "flatbuffers/flexbuffers.h"
#include "proto/parse_budget.h"

namespace kiln {
namespace {

constexpr char kDetection[] = "_LiteDetection";

void TranslateDetection(LiteCall& call, const flexbuffers::Map& options) {
  AttrMap attrs;
  for (const AttrSpec& attr : FindOp(kDetection)->signature.attrs) {
    const flexbuffers::Reference value = options[attr.name];
    if (!value.IsNumeric() && !value.IsBool()) continue;
    if (std::holds_alternative<bool>(attr.kind)) attrs[attr.name] = value.AsDouble() != 0;
    if (std::holds_alternative<float>(attr.kind)) attrs[attr.name] = value.AsFloat();
    if (std::holds_alternative<int64_t>(attr.kind) && !value.IsFloat())
      attrs[attr.name] = value.AsInt64();
  }
  call.OutputRaw(call.graph().AddMany(kDetection, {call.Real(0), call.Real(1), call.Real(2)}, attrs,
                                      std::vector(4, DType::kF32)));
}

// The options are the op's name and its NodeDef.
void TranslateFlex(LiteCall& call, const flexbuffers::Vector& options) {
  proto::NodeDef def;
  call.Fail(ParseWithinBudget(options[1].IsString() ? options[1].AsString().str() : "?", def,
                              "its NodeDef is malformed"));
  AttrMap attrs;
  TensorDecoder tensors;
  for (auto& [name, value] : *def.mutable_attr())
    attrs.emplace(name, ImportAttr(std::move(value), tensors));
  if (def.op().empty() || def.op()[0] == '_' || def.op() == "NextIteration")
    return call.Unsupported();
  const Wires inputs = call.RawInputs();
  const OpInfo* op = FindOp(def.op());
  const bool takes_state = std::ranges::count(inputs, DType::kResource, &Wire::dtype) > 0;
  if (takes_state || call.op().outputs.empty() ||
      (op != nullptr && (op->def->traits & kStateful) != 0)) {
    call.graph().OrderNext();
  }
  call.OutputRaw(call.graph().AddMany(def.op(), inputs, attrs, call.OutputDTypes()));
}

}  // namespace

void TranslateCustom(LiteCall& call) {
  const bool is_flex = absl::StartsWith(call.op().name, "custom Flex");
  if (!is_flex && call.op().name != "custom TFLite_Detection_PostProcess")
    return call.Unsupported();
  const absl::string_view given = call.op().custom_options;
  const std::vector<uint8_t> bytes(given.begin(), given.end());  // Aligned.
  std::vector<uint8_t> visited;
  if (!flexbuffers::VerifyBuffer(bytes.data(), bytes.size(), &visited)) {
    return call.Fail(Invalid("its options are malformed"));
  }
  const flexbuffers::Reference options = flexbuffers::GetRoot(bytes);
  is_flex ? TranslateFlex(call, options.AsVector()) : TranslateDetection(call, options.AsMap());
}

}  // namespace kiln

#include "compiler/ops/bound_op.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/ops/carrier.h"

namespace kiln {
namespace {

constexpr int64_t kMaxListLength = 1 << 20;

absl::Status Unsupported(DType dtype) {
  return absl::UnimplementedError(absl::StrCat(Name(dtype), " is not supported by this op"));
}

absl::Status CheckDType(const AttrSpec& spec, DType dtype) {
  if (std::ranges::count(spec.dtypes, dtype) > 0) return absl::OkStatus();
  // TensorFlow computes on some types that are only moved here, or not held at all.
  if (dtype == DType::kString || NeedsCarrier(dtype) ||
      (!IsSupported(dtype) && dtype != DType::kInvalid)) {
    return Unsupported(dtype);
  }
  const auto name = [](std::string* out, DType allowed) { *out += Name(allowed); };
  return Invalid("expected one of %s, got %s", absl::StrJoin(spec.dtypes, ", ", name), Name(dtype));
}

bool IsList(const Attr& attr) {
  return std::visit([]<typename T>(const T&) { return requires(T list) { list.emplace_back(); }; },
                    attr);
}

absl::StatusOr<Attr> ResolveAttr(const AttrSpec& spec, const AttrMap& given) {
  const auto it = given.find(spec.name);
  if (it == given.end()) {
    if (spec.default_value) return *spec.default_value;
    return absl::NotFoundError("it is required, and missing");
  }
  const Attr& attr = it->second;
  if (const auto* unreadable = std::get_if<UnreadableAttr>(&attr)) return unreadable->status;
  if (std::holds_alternative<EmptyList>(attr) && IsList(spec.kind)) return spec.kind;
  if (attr.index() != spec.kind.index()) {
    return Invalid("expected %s, got %s", KindName(spec.kind), KindName(attr));
  }
  if (const auto* dtype = std::get_if<DType>(&attr)) KILN_RETURN_IF_ERROR(CheckDType(spec, *dtype));
  if (const auto* text = std::get_if<std::string>(&attr);
      text != nullptr && !spec.choices.empty() && std::ranges::count(spec.choices, *text) == 0) {
    return Invalid("expected one of %s, got \"%s\"", absl::StrJoin(spec.choices, ", "),
                   absl::CEscape(*text));
  }
  return attr;
}

absl::StatusOr<std::vector<Port>> ExpandArgs(const std::vector<ArgSpec>& args,
                                             const AttrMap& attrs) {
  std::vector<Port> ports;
  for (const ArgSpec& arg : args) {
    const Attr type = arg.type_attr.empty() ? Attr(arg.dtype) : attrs.at(arg.type_attr);
    if (const auto* list = std::get_if<std::vector<DType>>(&type)) {
      for (DType dtype : *list) {
        if (!IsSupported(dtype) && !IsHandle(dtype)) return Unsupported(dtype);
        ports.push_back({dtype, &arg});
      }
      continue;
    }
    const int64_t count = arg.count_attr.empty() ? 1 : std::get<int64_t>(attrs.at(arg.count_attr));
    if (count < 0 || count > kMaxListLength) {
      return Invalid("attribute %s: expected 0 to %d, got %d", arg.count_attr, kMaxListLength,
                     count);
    }
    const DType dtype = std::get<DType>(type);
    ports.insert(ports.end(), count,
                 arg.is_ref ? Port{DType::kResource, &arg, dtype} : Port{dtype, &arg});
  }
  return ports;
}

absl::StatusOr<BoundOp> BindRow(const OpNode& node, const OpInfo& row) {
  BoundOp op{.info = &row};
  const OpSignature& signature = op.info->signature;
  for (const AttrSpec& spec : signature.attrs) {
    absl::StatusOr<Attr> attr = ResolveAttr(spec, node.attrs);
    if (!attr.ok()) return Annotate(attr.status(), absl::StrCat("attribute ", spec.name));
    op.attrs.emplace(spec.name, *std::move(attr));
  }
  KILN_ASSIGN_OR_RETURN(op.inputs, ExpandArgs(signature.inputs, op.attrs));
  KILN_ASSIGN_OR_RETURN(op.outputs, ExpandArgs(signature.outputs, op.attrs));
  return op;
}

const char* WhyUnsupported(absl::string_view op) {
  if (absl::EndsWith(op, "PyFunc") || op == "PyFuncStateless") {
    return "Python callbacks are not supported: the function lives in the process that built the "
           "graph, and the graph holds only its name";
  }
  if (op == "XlaCallModule") {
    return "it holds StableHLO as bytecode, and only the text can be read. Write the JAX function "
           "to a "
           ".mlir file, and load that: open('model.mlir', "
           "'w').write(jax.jit(f).lower(*args).as_text())";
  }
  return "this op is not supported";
}

}  // namespace

absl::StatusOr<BoundOp> Bind(const OpNode& node) {
  absl::StatusOr<BoundOp> op = BindOutputs(node);
  if (!op.ok() || op->inputs.size() == node.inputs.size()) return op;
  return Blame(node, Invalid("expected %d inputs, got %d", op->inputs.size(), node.inputs.size()));
}

absl::StatusOr<BoundOp> BindOutputs(const OpNode& node) {
  absl::Status error = absl::UnimplementedError(WhyUnsupported(node.op));
  for (const OpInfo* row = FindOp(node.op); row != nullptr; row = row->alternative) {
    absl::StatusOr<BoundOp> op = BindRow(node, *row);
    if (op.ok()) return op;
    error = op.status();  // The last row is the most general.
  }
  return Blame(node, error);
}

}  // namespace kiln

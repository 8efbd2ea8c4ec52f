#include "compiler/ops/plugin_call.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <variant>

#include "absl/synchronization/mutex.h"
#include "compiler/ops/host_context.h"
#include "compiler/ops/host_rows.h"

namespace kiln {
namespace {

// Each gives no value for an attribute that is not passed on.
Tensor AsTensor(int64_t value) { return Tensor::FromInts({DType::kI64}, {value}); }
Tensor AsTensor(float value) { return Tensor::FromDoubles({DType::kF32}, {value}); }
Tensor AsTensor(bool value) { return Tensor::FromInts({DType::kBool}, {value ? 1 : 0}); }
Tensor AsTensor(DType value) { return Tensor::FromInts({DType::kI32}, {static_cast<int>(value)}); }
Tensor AsTensor(const Tensor& value) { return IsBoxed(value.dtype()) ? Tensor() : value; }
Tensor AsTensor(const std::vector<int64_t>& list) { return VectorOfInts(list); }
Tensor AsTensor(const std::string& text) {
  return VectorOfInts(Dims(text.begin(), text.end()), DType::kU8);
}
Tensor AsTensor(const std::vector<float>& list) {
  return Tensor::FromDoubles({DType::kF32, {std::ssize(list)}},
                             std::vector<double>(list.begin(), list.end()));
}
Tensor AsTensor(const std::vector<DType>& list) {
  Dims numbers;
  for (const DType dtype : list) numbers.push_back(static_cast<int>(dtype));
  return VectorOfInts(numbers, DType::kI32);
}
Tensor AsTensor(const auto& /*other*/) { return {}; }

KilnTensor Lend(const Tensor& tensor) {
  return {static_cast<int32_t>(tensor.dtype()), tensor.rank(), tensor.dims().data(), tensor.size(),
          tensor.data()};
}

class Call : public KilnCall {
 public:
  Call(HostContext& op, bool computes)
      : KilnCall{AttrOf,
                 InputOf,
                 MakeOutput,
                 IsInterrupted,
                 Fail,
                 computes ? op.num_inputs() : 0,
                 computes ? op.num_outputs() : 0},
        op_(op),
        outputs_(num_outputs) {}

  absl::StatusOr<Tensors> Finish() && {
    KILN_RETURN_IF_ERROR(status_);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!outputs_[i].has_value()) return Fault(absl::StrFormat("made no output %d", i));
      if (outputs_[i].dtype() != DType::kBool) continue;
      for (uint8_t& flag : MutableViewAs<uint8_t>(outputs_[i])) flag = flag != 0 ? 1 : 0;
    }
    return std::move(outputs_);
  }

 private:
  static Call& Of(KilnCall* call) { return *static_cast<Call*>(call); }
  static absl::Status Fault(absl::string_view deed) {
    return absl::InternalError(absl::StrFormat("its plugin %s", deed));
  }

  static KilnTensor AttrOf(KilnCall* call, const char* name) {
    Call& self = Of(call);
    const AttrMap& attrs = self.op_.bound().attrs;
    const auto found = attrs.find(name != nullptr ? name : "");
    if (found != attrs.end()) {
      const Tensor& value = self.lent_.emplace_back(
          std::visit([](const auto& attr) { return AsTensor(attr); }, found->second));
      if (value.has_value()) return Lend(value);
    }
    self.status_.Update(
        Fault(absl::StrFormat("cannot read the attribute \"%s\"", absl::NullSafeStringView(name))));
    return {};
  }

  static KilnTensor InputOf(KilnCall* call, int32_t index) {
    if (index >= 0 && index < call->num_inputs) return Lend(Of(call).op_.Input(index));
    Of(call).status_.Update(
        Fault(absl::StrFormat("asked for input %d of %d", index, call->num_inputs)));
    return {};
  }

  static void* MakeOutput(KilnCall* call, int32_t index, int32_t rank, const int64_t* dims) {
    Call& self = Of(call);
    if (index < 0 || index >= call->num_outputs || rank < 0 || rank > kMaxRank ||
        self.outputs_[index].has_value()) {
      self.status_.Update(
          Fault(absl::StrFormat("cannot make output %d with rank %d", index, rank)));
    }
    if (!self.status_.ok()) return nullptr;
    const absl::StatusOr<Tensor> made =
        AllocateZeroed({self.op_.OutputType(index), Dims(dims, dims + rank)});
    const ArgSpec& declared = *self.op_.bound().outputs[index].arg;
    self.status_ =
        made.ok() ? CheckRank(declared.name, declared.rank, made->type()) : made.status();
    return self.status_.ok() ? (self.outputs_[index] = *made).mutable_data() : nullptr;
  }

  static int32_t IsInterrupted(KilnCall* call) {
    const absl::Status status = Of(call).op_.runtime().Interrupted();
    Of(call).status_.Update(status);
    return status.ok() ? 0 : 1;
  }

  static void Fail(KilnCall* call, int32_t code, const char* message) {
    const bool is_error = code > 0 && code <= static_cast<int>(absl::StatusCode::kUnauthenticated);
    Of(call).status_.Update(
        {is_error ? static_cast<absl::StatusCode>(code) : absl::StatusCode::kUnknown,
         absl::NullSafeStringView(message)});
  }

  HostContext& op_;
  Tensors outputs_;
  std::deque<Tensor> lent_;
  absl::Status status_;
};

class NodeState {
 public:
  explicit NodeState(const KilnOp& functions) : functions_(functions) {}
  NodeState(const NodeState&) = delete;
  NodeState& operator=(const NodeState&) = delete;
  ~NodeState() {
    if (state_ && functions_.destroy != nullptr) functions_.destroy(*state_);
  }

  absl::StatusOr<Tensors> Compute(HostContext& op) {
    absl::ReleasableMutexLock lock(&mu_);
    if (!state_) {
      Call call(op, /*computes=*/false);
      void* const made = functions_.create != nullptr ? functions_.create(&call) : nullptr;
      KILN_RETURN_IF_ERROR(std::move(call).Finish().status());
      state_ = made;
    }
    void* const state = *state_;
    if (!op.bound().Has(kStateful)) lock.Release();
    Call call(op, /*computes=*/true);
    functions_.compute(state, &call);
    return std::move(call).Finish();
  }

 private:
  const KilnOp functions_;
  absl::Mutex mu_;
  std::optional<void*> state_;
};

}  // namespace

absl::Status RunPluginOp(HostContext& op) {
  if (std::ranges::any_of(op.bound().inputs, IsBoxed, &Port::dtype) ||
      std::ranges::any_of(op.bound().outputs, IsBoxed, &Port::dtype)) {
    return absl::UnimplementedError("a plugin cannot take or give strings or handles");
  }
  const auto& def = static_cast<const PluginOpDef&>(*op.bound().info->def);
  KILN_ASSIGN_OR_RETURN(const Tensors outputs, op.State<NodeState>(def.functions)->Compute(op));
  return op.Outputs(outputs);
}

}  // namespace kiln

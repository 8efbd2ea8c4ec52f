#include "server/engine/loop_items.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status.h"
#include "compiler/ops/host_context.h"
#include "compiler/ops/tensor_array.h"
#include "compiler/ops/tensor_list.h"

namespace kiln {
namespace {

template <typename T>
const T* ObjectOf(const Tensor& handle) {
  return handle.rank() == 0 ? dynamic_cast<const T*>(handle.ObjectAt(0)) : nullptr;
}

bool AreConsecutive(const Tensor& indices) {
  for (int64_t i = 1; i < indices.size(); ++i) {
    if (indices.IntAt(i) != indices.IntAt(i - 1) + 1) return false;
  }
  return true;
}

struct Effect {
  const OpNode& node;
  const PureTurn::Access& access;
  absl::Span<const TurnRecord> records;
  int64_t first_turn = 0;  // Those before it need not be run.
};

// For a list that only `effect` writes: it may be filled in one go, or only the last write count.
void Shorten(Effect& effect, int64_t turns, Tensor& handle) {
  const auto* before = ObjectOf<TensorList>(handle);
  if (effect.node.op != "TensorListSetItem" || before == nullptr) return;
  const TurnRecord& index = effect.records[0];
  const TurnRecord& item = effect.records[1];
  if (index.is_steady) {
    effect.first_turn = turns - 1;
  } else if (!item.is_steady && index.value.type() == TensorType{DType::kI32, {before->size()}} &&
             index.value.IntAt(0) == 0 && AreConsecutive(index.value)) {
    TensorList list = *before;
    if (!list.SetAll(item.value).ok()) return;
    handle = Variant::Box(std::move(list));
    effect.first_turn = turns;
  }
}

}  // namespace

Tensor PeekItem(const Tensor& handle, int64_t index) {
  if (const auto* array = ObjectOf<TensorArray>(handle)) return array->Peek(index);
  const auto* list = ObjectOf<TensorList>(handle);
  return list != nullptr && index >= 0 && index < list->size() ? list->At(index) : Tensor();
}

absl::StatusOr<Tensor> PeekItems(const Tensor& handle, const Tensor& indices,
                                 const TensorType& type) {
  const auto* list = ObjectOf<TensorList>(handle);
  const Tensor* whole = list != nullptr ? list->AsRows() : nullptr;
  if (const int64_t first = indices.IntAt(0);
      whole != nullptr && first >= 0 && first < list->size() && AreConsecutive(indices)) {
    return ItemOfRows(*whole, first, std::min(indices.size(), list->size() - first));
  }
  KILN_ASSIGN_OR_RETURN(Tensor rows,
                        Tensor::Allocate({type.dtype, Join({indices.size()}, type.dims)}));
  int64_t count = 0;
  for (; count < indices.size(); ++count) {
    const Tensor item = PeekItem(handle, indices.IntAt(count));
    if (!item.has_value() || item.type() != type) break;
    PlaceItem(item, rows, count * item.size());
  }
  return ItemOfRows(rows, 0, count);
}

absl::Status ReplayEffects(const OpGraph& graph, const PureTurn& turn, int64_t turns,
                           absl::Span<const TurnRecord> records, absl::Span<Tensor> args,
                           HostRuntime& runtime) {
  std::vector<Effect> effects;
  for (const PureTurn::Access& access : turn.effects) {
    const size_t count = access.op.inputs.size() - 1;
    effects.push_back({graph.node(access.node), access, records.first(count)});
    records.remove_prefix(count);
    if (std::ranges::count(turn.effects, access.handle, &PureTurn::Access::handle) == 1) {
      Shorten(effects.back(), turns, args[access.handle]);
    }
  }

  Tensors inputs;
  for (int64_t row = 0; row < turns; ++row) {
    for (const auto& [node, access, rows, first_turn] : effects) {
      if (row < first_turn) continue;
      inputs = {args[access.handle]};
      for (const TurnRecord& record : rows) inputs.push_back(record.At(row));
      KILN_ASSIGN_OR_RETURN(HostOutputs outputs, RunHostOp(node, access.op, inputs, runtime));
      if (outputs[0].dtype() == DType::kVariant) args[access.handle] = std::move(outputs[0]);
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln

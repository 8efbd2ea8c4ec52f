// The mutable containers of TensorFlow 1's loops: arrays and stacks. A `flow` carries nothing, and
// is there to order the ops on one array.
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "compiler/ops/host_context.h"
#include "compiler/ops/tensor_array.h"

namespace kiln {
namespace {

absl::Status OutputArray(HostContext& op, Tensor handle) {
  return op.Outputs({std::move(handle), Tensor::FromDoubles({DType::kF32}, {0})});
}

absl::Status OutputFlow(HostContext& op) { return op.Output(0, op.Inputs().back()); }

absl::StatusOr<TensorArray*> ArrayInput(const HostContext& op, DType dtype,
                                        const PartialShape& element_shape = {}) {
  KILN_ASSIGN_OR_RETURN(TensorArray * array, op.ObjectInput<TensorArray>(0));
  KILN_RETURN_IF_ERROR(array->Expect(dtype, element_shape));
  return array;
}

absl::Status RunArray(HostContext& op) {
  const int64_t size = op.Input(0).IntAt(0);
  KILN_RETURN_IF_ERROR(CheckItemCount(size));
  const TensorArray::Options options{
      .dtype = op.Type("dtype"),
      .element_shape = op.Get<PartialShape>("element_shape"),
      .identical_element_shapes = op.Bool("identical_element_shapes"),
      .dynamic_size = op.Bool("dynamic_size"),
      .clear_after_read = op.Bool("clear_after_read")};
  return OutputArray(
      op, Tensor::FromObject(DType::kResource, std::make_shared<TensorArray>(options, size)));
}

absl::Status RunGradient(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(TensorArray * array, op.ObjectInput<TensorArray>(0));
  std::vector<int64_t> prefix;
  if (op.num_inputs() > 2) prefix = op.Input(2).ToInts();
  KILN_RETURN_IF_ERROR(ValidateDims(prefix));
  KILN_ASSIGN_OR_RETURN(Tensor gradient, array->Gradient(op.String("source"), prefix));
  return OutputArray(op, std::move(gradient));
}

absl::Status RunWrite(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(TensorArray * array, op.ObjectInput<TensorArray>(0));
  KILN_RETURN_IF_ERROR(array->Write(op.Input(1).IntAt(0), op.Input(2)));
  return OutputFlow(op);
}

absl::Status RunScatter(HostContext& op) {
  const Tensor& indices = op.Input(1);
  const Tensor& rows = op.Input(2);
  KILN_ASSIGN_OR_RETURN(TensorArray * array, ArrayInput(op, rows.dtype()));
  if (indices.size() != rows.dims()[0]) {
    return Invalid("expected an index per row of %s, got %d", Print(rows.type()), indices.size());
  }
  for (int64_t i = 0; i < indices.size(); ++i) {
    KILN_RETURN_IF_ERROR(array->Write(indices.IntAt(i), ItemAtRow(rows, i)));
  }
  return OutputFlow(op);
}

absl::Status RunSplit(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(TensorArray * array, ArrayInput(op, op.Input(1).dtype()));
  KILN_ASSIGN_OR_RETURN(Tensors pieces, SplitItems(op.Input(1), op.Input(2)));
  KILN_RETURN_IF_ERROR(array->MarkSplit(std::ssize(pieces)));
  for (int64_t i = 0; i < pieces.size(); ++i) {
    KILN_RETURN_IF_ERROR(array->Write(i, std::move(pieces[i])));
  }
  return OutputFlow(op);
}

absl::Status RunRead(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(TensorArray * array, op.ObjectInput<TensorArray>(0));
  KILN_ASSIGN_OR_RETURN(Tensor value, array->Read(op.Input(1).IntAt(0)));
  return op.Output(0, std::move(value));
}

// A tensor of no rows.
absl::StatusOr<Tensor> NoRows(DType dtype, const PartialShape& row) {
  KILN_ASSIGN_OR_RETURN(const Dims dims, KnownItemDims(row));
  return Tensor::Allocate({dtype, Join({0}, dims)});
}

absl::Status RunGather(HostContext& op) {
  const auto& shape = op.Get<PartialShape>("element_shape");
  KILN_ASSIGN_OR_RETURN(TensorArray * array, ArrayInput(op, op.OutputType(0), shape));
  KILN_RETURN_IF_ERROR(CheckItemCount(op.Input(1).size()));
  Tensors items;
  for (const int64_t index : op.Input(1).ToInts()) {
    KILN_ASSIGN_OR_RETURN(items.emplace_back(), array->Read(index));
    KILN_RETURN_IF_ERROR(CheckItemType(op.OutputType(0), shape, items.back().type()));
  }
  KILN_ASSIGN_OR_RETURN(Tensor whole,
                        items.empty() ? NoRows(op.OutputType(0), shape) : StackItems(items));
  return op.Output(0, std::move(whole));
}

absl::Status RunConcat(HostContext& op) {
  const DType dtype = op.OutputType(0);
  const auto& row = op.Get<PartialShape>("element_shape_except0");
  KILN_ASSIGN_OR_RETURN(TensorArray * array, ArrayInput(op, dtype));
  KILN_ASSIGN_OR_RETURN(const int64_t size, array->ConcatSize());
  Tensors items;
  std::vector<int64_t> lengths;
  for (int64_t i = 0; i < size; ++i) {
    KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    KILN_ASSIGN_OR_RETURN(Tensor item, array->Read(i));
    if (item.rank() == 0 || !row.Admits(ItemDims(item.dims()))) {
      return Invalid("expected rows of shape %s in element %d, got %s", Print(row), i,
                     Print(item.type()));
    }
    lengths.push_back(item.dims()[0]);
    items.push_back(std::move(item));
  }
  KILN_ASSIGN_OR_RETURN(Tensor whole, items.empty() ? NoRows(dtype, row) : ConcatItems(items));
  return op.Outputs({std::move(whole), Tensor::FromInts({DType::kI64, {size}}, lengths)});
}

absl::Status RunSize(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const TensorArray* array, op.ObjectInput<TensorArray>(0));
  KILN_ASSIGN_OR_RETURN(const int64_t size, array->Size());
  return op.Output(0, Tensor::FromInts({DType::kI32}, {size}));
}

template <typename Container>
absl::Status RunClose(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(Container * container, op.ObjectInput<Container>(0));
  container->Close();
  return absl::OkStatus();
}

// Where a loop saves its values for its gradient. Thread-safe.
class TensorStack final : public Object {
 public:
  static constexpr char kKind[] = "stack";

  // A negative `max_size` sets no bound.
  TensorStack(DType dtype, int64_t max_size) : dtype_(dtype), max_size_(max_size) {}
  std::string Describe() const override { return kKind; }

  absl::Status Push(const Tensor& value) {
    KILN_RETURN_IF_ERROR(CheckItemType(dtype_, {}, value.type()));
    absl::MutexLock lock(&mu_);
    if (is_closed_) return Invalid("the stack has been closed");
    if (std::ssize(items_) == max_size_) {
      return Invalid("the stack is full: max_size is %d", max_size_);
    }
    KILN_RETURN_IF_ERROR(CheckItemCount(std::ssize(items_) + 1));
    items_.emplace_back(value);
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Pop() {
    absl::MutexLock lock(&mu_);
    if (items_.empty()) return Invalid("the stack is %s", is_closed_ ? "closed" : "empty");
    Tensor value = items_.back().tensor();
    items_.pop_back();
    return value;
  }

  void Close() {
    absl::MutexLock lock(&mu_);
    items_.clear();
    is_closed_ = true;
  }

 private:
  const DType dtype_;
  const int64_t max_size_;
  absl::Mutex mu_;
  std::vector<Item> items_ ABSL_GUARDED_BY(mu_);
  bool is_closed_ ABSL_GUARDED_BY(mu_) = false;
};

absl::Status RunStack(HostContext& op) {
  const int64_t max_size = op.num_inputs() > 0 ? op.Input(0).IntAt(0) : -1;
  return op.Output(0, Tensor::FromObject(DType::kResource, std::make_shared<TensorStack>(
                                                               op.Type("elem_type"), max_size)));
}

absl::Status RunPush(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(TensorStack * stack, op.ObjectInput<TensorStack>(0));
  KILN_RETURN_IF_ERROR(stack->Push(op.Input(1)));
  return op.Output(0, op.Input(1));
}

absl::Status RunPop(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(TensorStack * stack, op.ObjectInput<TensorStack>(0));
  KILN_ASSIGN_OR_RETURN(Tensor value, stack->Pop());
  return op.Output(0, std::move(value));
}

constexpr char kAnyT[] = "T: {any, complex}";
constexpr char kStacked[] = "elem_type: {any, complex}";

constexpr OpDef kOps[] = {
    {"TensorArrayV3", "size: int32 rank 0 -> handle: resource, flow: float32",
     "dtype: {any, complex}; element_shape: shape = ?; dynamic_size: bool = false; "
     "clear_after_read: bool = true; identical_element_shapes: bool = false",
     RunArray},
    {"TensorArrayGradV3",
     "handle: resource, flow_in: float32 -> grad_handle: resource, flow_out: float32",
     "source: string", RunGradient},
    {"TensorArrayGradWithShape",
     "handle: resource, flow_in: float32, shape_to_prepend: int32 rank 1 -> "
     "grad_handle: resource, flow_out: float32",
     "source: string", RunGradient},
    {"TensorArrayWriteV3",
     "handle: resource, index: int32 rank 0, value: T, flow_in: float32 -> flow_out: float32",
     kAnyT, RunWrite},
    {"TensorArrayScatterV3",
     "handle: resource, indices: int32 rank 1, value: T rank 1+, flow_in: float32 -> "
     "flow_out: float32",
     kAnyT, RunScatter},
    {"TensorArraySplitV3",
     "handle: resource, value: T rank 1+, lengths: int64 rank 1, flow_in: float32 -> "
     "flow_out: float32",
     kAnyT, RunSplit},
    {"TensorArrayReadV3", "handle: resource, index: int32 rank 0, flow_in: float32 -> value: dtype",
     "dtype: {any, complex}", RunRead},
    {"TensorArrayGatherV3",
     "handle: resource, indices: int32 rank 1, flow_in: float32 -> value: dtype",
     "dtype: {any, complex}; element_shape: shape = ?", RunGather},
    {"TensorArrayConcatV3", "handle: resource, flow_in: float32 -> value: dtype, lengths: int64",
     "dtype: {any, complex}; element_shape_except0: shape = ?", RunConcat},
    {"TensorArraySizeV3", "handle: resource, flow_in: float32 -> size: int32", "", RunSize},
    {"TensorArrayCloseV3", "handle: resource ->", "", RunClose<TensorArray>},
    {"StackV2", "max_size: int32 rank 0 -> handle: resource", kStacked, RunStack},
    {"StackPushV2", "handle: resource, elem: T -> output: T", kAnyT, RunPush},
    {"StackPopV2", "handle: resource -> elem: elem_type", kStacked, RunPop},
    {"StackCloseV2", "handle: resource ->", "", RunClose<TensorStack>},
    {"Stack", "-> ref handle: string", kStacked, RunStack},
    {"StackPush", "ref handle: string, elem: T -> output: T", kAnyT, RunPush},
    {"StackPop", "ref handle: string -> elem: elem_type", kStacked, RunPop},
    {"StackClose", "ref handle: string ->", "", RunClose<TensorStack>},
};

}  // namespace

OpTable TensorArrayOps() { return kOps; }

}  // namespace kiln

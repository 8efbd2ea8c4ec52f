// Saving and restoring checkpoints.
#include <optional>
#include <string>
#include <vector>

#include "compiler/ops/host_context.h"
#include "formats/checkpoint.h"

namespace kiln {
namespace {

absl::StatusOr<std::string> Prefix(const Tensor& prefix) {
  if (prefix.size() != 1) return Invalid("expected one prefix, got %s", Print(prefix.type()));
  return std::string(prefix.StringAt(0));
}

// The names and slices of SaveV2's or RestoreV2's `count` tensors.
absl::StatusOr<std::vector<CheckpointItem>> ListItems(const HostContext& op, size_t count) {
  const Tensor& names = op.Input(1);
  const Tensor& slices = op.Input(2);
  if (names.size() != count || slices.size() != count) {
    return Invalid("expected %d tensor_names and shape_and_slices, got %d and %d", count,
                   names.size(), slices.size());
  }
  std::vector<CheckpointItem> items(count);
  for (int i = 0; i < count; ++i) {
    items[i].name = std::string(names.StringAt(i));
    if (slices.StringAt(i).empty()) continue;
    KILN_ASSIGN_OR_RETURN(items[i].slice, ParseShapeAndSlice(slices.StringAt(i)));
  }
  return items;
}

absl::Status RunSave(HostContext& op) {
  const absl::Span<const Tensor> values = op.Inputs("tensors");
  KILN_ASSIGN_OR_RETURN(const std::string prefix, Prefix(op.Input(0)));
  KILN_ASSIGN_OR_RETURN(std::vector<CheckpointItem> items, ListItems(op, values.size()));
  for (size_t i = 0; i < items.size(); ++i) items[i].value = values[i];
  return WriteCheckpoint(prefix, items, op.runtime().files());
}

absl::Status RunRestore(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const std::string prefix, Prefix(op.Input(0)));
  KILN_ASSIGN_OR_RETURN(const std::vector<CheckpointItem> items, ListItems(op, op.num_outputs()));
  KILN_ASSIGN_OR_RETURN(const auto reader, CheckpointReader::Open(prefix, op.runtime().files()));
  Tensors values;
  for (int i = 0; i < op.num_outputs(); ++i) {
    KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    KILN_ASSIGN_OR_RETURN(values.emplace_back(),
                          reader->Read(items[i].name, op.OutputType(i), items[i].slice));
  }
  return op.Outputs(values);
}

absl::Status RunMerge(HostContext& op) {
  std::vector<std::string> sources;
  for (int64_t i = 0; i < op.Input(0).size(); ++i) sources.emplace_back(op.Input(0).StringAt(i));
  return MergeCheckpoints(sources, std::string(op.Input(1).StringAt(0)),
                          {.skip_missing = op.Bool("allow_missing_files"),
                           .remove_folders = op.Bool("delete_old_dirs")},
                          op.runtime().files());
}

constexpr OpDef kOps[] = {
    {"SaveV2",
     "prefix: string, tensor_names: string rank 1, shape_and_slices: string rank 1, "
     "tensors: dtypes ->",
     "dtypes: types", RunSave, kStateful},
    {"RestoreV2",
     "prefix: string, tensor_names: string rank 1, shape_and_slices: string rank 1 -> "
     "tensors: dtypes",
     "dtypes: types", RunRestore},
    {"MergeV2Checkpoints",
     "checkpoint_prefixes: string rank 1, destination_prefix: string rank 0 ->",
     "delete_old_dirs: bool = true; allow_missing_files: bool = false", RunMerge, kStateful},
};

}  // namespace

OpTable CheckpointOps() { return kOps; }

}  // namespace kiln

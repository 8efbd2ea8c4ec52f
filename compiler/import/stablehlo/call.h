// All that the translation of one StableHLO op sees.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/import/graph_writer.h"
#include "compiler/import/stablehlo/module.h"

namespace kiln::hlo {

// The function or the region that an op stands in.
class Block {
 public:
  virtual ~Block() = default;

  virtual GraphWriter& graph() = 0;
  virtual absl::StatusOr<Wires> Read(ValueId value) = 0;
  // What the regions of `op` take after their own arguments.
  virtual absl::StatusOr<Wires> Captures(const Operation& op) = 0;
  // With `passes_captures`, the function also gives them back, as a loop's body must.
  virtual absl::StatusOr<FunctionRef> WriteRegion(const Operation& op, const Region& region,
                                                  bool passes_captures) = 0;
  virtual absl::StatusOr<FunctionRef> WriteFunction(absl::string_view name) = 0;
};

// An attribute's names: the generic syntax and the short one often differ.
using Names = std::initializer_list<absl::string_view>;

// Errors are kept, and after one every method still returns something harmless. Inputs and outputs
// are counted in tensors, with tuples opened and tokens left out.
class Call {
 public:
  Call(const Operation& op, const Module& module, Source& source, Block& block);

  const Operation& op() const { return op_; }
  const Module& module() const { return module_; }
  GraphWriter& graph() const { return block_.graph(); }

  const Wires& inputs() const { return inputs_; }
  Wire Input(size_t index);
  const PartialShape& InputShape(size_t index) const;
  int64_t InputRank(size_t index);
  DType OutputDType(size_t index = 0);
  bool HasOutputDims() const;  // Whether there is one output, and all its dims are known.
  Dims OutputDims();

  // Adds the node that gives all outputs.
  void Output(std::string op, const Wires& inputs, AttrMap attrs = {});
  void Output(Wires values) { outputs_ = std::move(values); }

  // The fields of these attributes become attributes too.
  void Open(Names names);
  bool Has(Names names) const { return Find(names).has_value(); }
  // It may also be the unnamed attribute of that number.
  Cursor Text(Names names, size_t unnamed = SIZE_MAX);
  std::vector<int64_t> Ints(Names names);  // Empty, if it is absent.
  int64_t Int(Names names, std::optional<int64_t> usual = std::nullopt);
  // A name, in any of its wrappings: `LT`, `"LT"`, `[@LT]`, or `#stablehlo<direction LT>`.
  absl::string_view Word(Names names, size_t unnamed = SIZE_MAX);

  // These two order the next node, if the function has effects.
  FunctionRef Region(size_t index, bool passes_captures = false);
  FunctionRef Function(absl::string_view name) { return Ordered(block_.WriteFunction(name)); }
  Wires WithCaptures(Wires values);

  // Leaves a node that fails the runs that need it.
  void Unsupported(absl::string_view variant = "");
  void Fail(const absl::Status& error);
  const absl::Status& status() const { return status_; }
  absl::StatusOr<Wires> Finish() &&;

 private:
  std::optional<absl::string_view> Find(Names names) const;
  FunctionRef Ordered(const absl::StatusOr<FunctionRef>& function);

  const Operation& op_;
  const Module& module_;
  Source& source_;
  Block& block_;
  Attributes attributes_;
  Wires inputs_;
  std::vector<PartialShape> input_shapes_;
  std::vector<Leaf> results_;
  Wires outputs_;
  absl::Status status_;
};

// Adds the nodes of the op, as if it had that name.
void Translate(Call& call, absl::string_view name);

// The ops that have files of their own.
void TranslateDot(Call& call);
void TranslateDotGeneral(Call& call);
void TranslateConvolution(Call& call);
void TranslateReduce(Call& call);
void TranslateReduceWindow(Call& call);
void TranslateDynamicReduceWindow(Call& call);
void TranslateSelectAndScatter(Call& call);
void TranslateGather(Call& call);
void TranslateScatter(Call& call);
void TranslateSort(Call& call);
void TranslateMap(Call& call);
void TranslateWhile(Call& call);
void TranslateIf(Call& call);
void TranslateCase(Call& call);
void TranslateCall(Call& call);

}  // namespace kiln::hlo

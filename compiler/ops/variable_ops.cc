// Making, reading and assigning variables.
#include "compiler/ops/host_context.h"
#include "compiler/ops/variable.h"

namespace kiln {
namespace {

absl::Status RunVarHandle(HostContext& op) {
  const std::string& shared_name = op.String("shared_name");
  const std::string& name = shared_name.empty() ? op.node().name : shared_name;
  return op.Output(
      0, Tensor::FromObject(DType::kResource,
                            op.runtime().resources().GetOrMake(op.String("container"), name, [&] {
                              return std::make_shared<Variable>(name);
                            })));
}

absl::Status RunRead(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Variable* variable, op.ObjectInput<Variable>(0));
  KILN_ASSIGN_OR_RETURN(Tensor value, variable->Read());
  return op.Output(0, std::move(value));
}

absl::Status RunAssign(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(Variable * variable, op.ObjectInput<Variable>(0));
  variable->Assign(op.Input(1));
  return op.num_outputs() > 0 ? op.Output(0, op.Input(0)) : absl::OkStatus();
}

constexpr char kDeclaration[] =
    "container: string = ''; shared_name: string = ''; dtype: {any}; shape: shape";

constexpr OpDef kOps[] = {
    {"VarHandleOp", "-> resource: resource", kDeclaration, RunVarHandle, kStateful},
    {"VariableV2", "-> ref ref: dtype", kDeclaration, RunVarHandle, kStateful},
    {"ReadVariableOp", "resource: resource -> value: dtype", "dtype: {any}", RunRead,
     kPassesWeights},
    {"AssignVariableOp", "resource: resource, value: dtype ->", "dtype: {any}", RunAssign},
    {"Assign", "ref ref: T, value: T -> ref output_ref: T", "T: {any}", RunAssign},
};

}  // namespace

OpTable VariableOps() { return kOps; }

}  // namespace kiln

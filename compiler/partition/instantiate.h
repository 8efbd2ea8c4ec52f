#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/function.h"

namespace kiln {

// The function that `ref` stands for. Its graph has `library` too. NOT_FOUND if there is none.
absl::StatusOr<std::shared_ptr<const Function>> Instantiate(
    const std::shared_ptr<const FunctionLibrary>& library, const FunctionRef& ref);

// The same function of the library, without the results that are not `wanted`.
FunctionRef WithResults(FunctionRef ref, std::vector<bool> wanted);

// Equal for references that instantiate alike, while they live.
std::string InstanceKey(const FunctionRef& ref);

// What `node` calls, if it is a plain call: by the call ops, or by a function's name as its op.
std::optional<FunctionRef> CalleeOf(const FunctionLibrary* library, const OpNode& node);

// Nodes that stand for an argument, and that pass a value on.
OpNode PlaceholderNode(std::string name, DType dtype);
OpNode IdentityNode(std::string name, DType dtype, Endpoint input);

// INVALID_ARGUMENT if the node lacks the port.
absl::StatusOr<DType> DTypeOf(const OpNode& node, int port);

}  // namespace kiln

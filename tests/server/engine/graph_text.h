// Op graphs and their functions, written as text:
//
//   def Twice(x) -> y            A function of int32 arguments. Its nodes are indented further.
//     y = AddV2(x, x)            Inside one, `node` means the node's first output.
//   n = Placeholder()
//   seven = 7                    An int32 constant.
//   z = Twice(n, ^seven)
//   w = While(n) cond=@Small body=@Twice
//
// Type attributes that are not given are int32, and list lengths follow from the inputs. An
// argument named `handle` is a resource, and one whose name starts with `list` a variant.
#pragma once

#include <memory>

#include "absl/strings/string_view.h"
#include "compiler/graph/op_graph.h"

namespace kiln {

// `usual` takes the place of int32. Aborts on malformed text.
std::shared_ptr<const OpGraph> GraphFromText(absl::string_view text, DType usual = DType::kI32);

}  // namespace kiln

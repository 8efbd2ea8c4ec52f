#include "server/engine/linker.h"

#include "base/status.h"
#include "compiler/partition/instantiate.h"

namespace kiln {

absl::StatusOr<Routine*> Linker::Link(const FunctionRef& function, int device, DeviceSet allowed) {
  absl::MutexLock lock(&mu_);
  std::unique_ptr<Routine>& routine = routines_[{InstanceKey(function), device, allowed}];
  if (routine != nullptr) return routine.get();

  KILN_ASSIGN_OR_RETURN(const auto instance, Instantiate(library_, function));
  KILN_ASSIGN_OR_RETURN(Cut cut, CutOf(*instance));
  KILN_ASSIGN_OR_RETURN(
      routine, Routine::Create(*this, instance->graph, std::move(cut),
                               {.scope = function.name, .home = device, .preferred = allowed}));
  return routine.get();
}

}  // namespace kiln

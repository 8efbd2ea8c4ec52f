#include "server/models/row_independence.h"

#include "server/engine/routine.h"

namespace kiln {

absl::Status CheckRowsAreIndependent(const Program& program, absl::Span<const TensorType> rows,
                                     BatchChecks checks) {
  return ShowRowsIndependent(program.graph(), program.routine().cut(), rows, checks);
}

}  // namespace kiln

#include "server/models/row_independence.h"

#include "compiler/batching/independence.h"
#include "server/engine/routine.h"

namespace kiln {

absl::Status CheckRowsAreIndependent(const Program& program, absl::Span<const TensorType> rows) {
  return ShowRowsIndependent(program.graph(), program.routine().cut(), rows);
}

}  // namespace kiln

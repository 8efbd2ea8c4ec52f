#include "tests/fuzz/targets.h"

#include <iostream>

#include "base/limits.h"
#include "base/status.h"

namespace kiln {

absl::Span<const FuzzTarget> AllFuzzTargets() {
  static const FuzzTarget kTargets[] = {
      GraphDefTarget(), GraphsTarget(),   KernelsTarget(), CheckpointTarget(),
      NpyTarget(),      TfRecordTarget(), CsvTarget(),     JsonLinesTarget(),
      IrTarget(),       RestTarget(),     TfLiteTarget(),  StableHloTarget(),
  };
  return kTargets;
}

absl::Status Fuzz(const FuzzTarget& target, absl::string_view input) {
  SetLimit(Limit::kTensorBytes, 256 << 10);
  SetLimit(Limit::kMessageBytes, 256 << 10);
  SetLimit(Limit::kCompileSeconds, 2);
  absl::Status status = target.run(input);
  if (absl::IsInternal(status)) std::cerr << status << "\n";
  KILN_CHECK(!absl::IsInternal(status));
  return status;
}

}  // namespace kiln

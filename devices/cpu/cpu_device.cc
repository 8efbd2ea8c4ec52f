#include "devices/cpu/cpu_device.h"

namespace kiln {

absl::StatusOr<std::vector<std::unique_ptr<Device>>> NewCpuDevices(
    const CpuOptions& /*options*/, absl::Span<const std::shared_ptr<WorkerPool>> /*pools*/) {
  return absl::UnimplementedError("there is no JIT yet: use --interpret");
}

}  // namespace kiln

#include "compiler/ops/tiling.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "base/status.h"
#include "proto/xla.pb.h"

namespace kiln {
namespace {

bool AreCounts(DimSpan dims) { return ValidateDims(dims).ok() && NumElements(dims) > 0; }

// Empty if it is malformed.
Dims AssignedDevices(const proto::OpSharding& sharding, int64_t count) {
  const auto& listed = sharding.tile_assignment_devices();
  if (!listed.empty()) return {listed.begin(), listed.end()};
  const DimSpan shape = sharding.iota_reshape_dims();
  const Dims order(sharding.iota_transpose_perm().begin(), sharding.iota_transpose_perm().end());
  if (!AreCounts(shape) || NumElements(shape) != count || order.size() != shape.size() ||
      !OtherAxes(std::ssize(shape), order).empty()) {
    return {};
  }
  const Dims strides = Pick(RowMajorStrides(shape), order);
  Dims devices;
  Dims index(shape.size(), 0);
  do {
    devices.push_back(std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0}));
  } while (NextIndex(Pick(shape, order), index));
  return devices;
}

}  // namespace

absl::StatusOr<Tiling> ParseTiling(absl::string_view serialized, int devices) {
  using Sharding = proto::OpSharding;
  Sharding sharding;
  const absl::Status malformed = Invalid("its sharding is malformed");
  if (!sharding.ParseFromString(std::string(serialized))) return malformed;
  const Sharding::Type type = sharding.type();
  if (type == Sharding::REPLICATED || type == Sharding::UNKNOWN) return Tiling();
  const auto& copies = sharding.last_tile_dims();
  if ((type != Sharding::MAXIMAL && type != Sharding::OTHER) ||
      std::ranges::count(copies, Sharding::REPLICATED) < copies.size()) {
    return absl::UnimplementedError("a manual sharding, or one of a tuple, is not supported");
  }

  const DimSpan dims = type == Sharding::OTHER ? sharding.tile_assignment_dimensions() : DimSpan();
  const size_t copy_axes = sharding.replicate_on_last_tile_dim() ? 1 : copies.size();
  if (!AreCounts(dims) || copy_axes > dims.size()) return malformed;
  if (NumElements(dims) > devices) {
    return Invalid("its sharding has %d tiles, and there are only %d devices: see --devices",
                   NumElements(dims), devices);
  }
  const Dims assigned = AssignedDevices(sharding, NumElements(dims));
  if (assigned.size() != NumElements(dims)) return malformed;
  Tiling tiling{.counts = Join(dims.first(dims.size() - copy_axes), {})};
  for (size_t i = 0; i < assigned.size(); i += NumElements(dims.last(copy_axes))) {
    if (assigned[i] < 0 || assigned[i] >= devices) {
      return Invalid("its sharding names device %d, and there are only %d devices: see --devices",
                     assigned[i], devices);
    }
    tiling.devices.push_back(static_cast<int>(assigned[i]));
  }
  return tiling;
}

}  // namespace kiln

#include "compiler/import/stablehlo/sharding.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "base/status.h"
#include "compiler/import/stablehlo/literals.h"
#include "proto/xla.pb.h"

namespace kiln::hlo {
namespace {

using proto::OpSharding;

// `{replicated}`, `{maximal device=1}`, `{devices=[2,1]0,1}`, or
// `{devices=[2,1,2]<=[2,2]T(1,0) last_tile_dim_replicate}`.
std::optional<OpSharding> ReadXla(Cursor text) {
  OpSharding sharding;
  text.Expect("{");
  if (text.Try("replicated")) return sharding;
  if (text.Try("maximal")) {
    text.Expect("device=");
    sharding.set_type(OpSharding::MAXIMAL);
    sharding.add_tile_assignment_devices(text.Integer());
    return sharding;
  }
  if (!text.Try("devices=")) return std::nullopt;
  sharding.set_type(OpSharding::OTHER);
  for (const int64_t count : ReadInts(text)) sharding.add_tile_assignment_dimensions(count);
  if (text.Try("<=")) {
    for (const int64_t size : ReadInts(text)) sharding.add_iota_reshape_dims(size);
    if (text.Try("T(")) {
      text.List(")", [&] { sharding.add_iota_transpose_perm(static_cast<int>(text.Integer())); });
    } else {
      for (int axis = 0; axis < sharding.iota_reshape_dims_size(); ++axis)
        sharding.add_iota_transpose_perm(axis);
    }
  } else {
    sharding.add_tile_assignment_devices(text.Integer());
    while (text.Try(",")) sharding.add_tile_assignment_devices(text.Integer());
  }
  sharding.set_replicate_on_last_tile_dim(text.Try("last_tile_dim_replicate"));
  return text.Sees("last_tile_dims") ? std::nullopt : std::optional(sharding);
}

struct Mesh {
  std::vector<absl::string_view> names;
  Dims sizes;
};

// `<["a"=2, "b"=4]>`
Mesh ReadMesh(Cursor text) {
  Mesh mesh;
  if (text.Try("#")) text.Word();
  text.Expect("<");
  text.Expect("[");
  text.List("]", [&] {
    mesh.names.push_back(text.String());
    text.Expect("=");
    mesh.sizes.push_back(text.Integer());
    text.Fail(ValidateDims(mesh.sizes));
  });
  return mesh;
}

// `<@mesh, [{"a"}, {}]>` lists the axes of the mesh that split each axis of the tensor.
std::optional<OpSharding> ReadShardy(Cursor text, const Attributes& meshes) {
  if (text.Try("#")) text.Word();
  if (!text.Try("<@")) return std::nullopt;
  const auto defined = meshes.find(text.Word());
  if (defined == meshes.end()) text.Fail(Invalid("there is no mesh of this name"));
  if (!text.source().ok()) return std::nullopt;
  const Mesh mesh = ReadMesh({text.source(), defined->second});
  OpSharding sharding;
  Dims used;
  text.Expect(",");
  text.Expect("[");
  bool splits_mesh_axes = false;
  text.List("]", [&] {
    int64_t count = 1;
    text.Expect("{");
    text.List("}", [&] {
      if (text.Try("?")) return;
      const int64_t axis = std::ranges::find(mesh.names, text.String()) - mesh.names.begin();
      if (text.Sees(":")) {
        splits_mesh_axes = !text.ItemsUntil(",").empty();
      } else if (axis == std::ssize(mesh.names) || std::ranges::count(used, axis) > 0) {
        text.Fail(Invalid("expected an axis of the mesh that is not yet used"));
      } else if (text.source().ok()) {
        used.push_back(axis);
        count *= mesh.sizes[axis];
      }
    });
    text.Word();  // Its priority.
    sharding.add_tile_assignment_dimensions(count);
  });
  if (splits_mesh_axes || !text.source().ok()) return std::nullopt;
  if (used.empty()) return OpSharding();
  const Dims copies = OtherAxes(std::ssize(mesh.sizes), used);
  sharding.set_type(OpSharding::OTHER);
  sharding.set_replicate_on_last_tile_dim(true);
  sharding.add_tile_assignment_dimensions(NumElements(Pick(mesh.sizes, copies)));
  for (const int64_t size : mesh.sizes) sharding.add_iota_reshape_dims(size);
  for (const int64_t axis : Join(used, copies))
    sharding.add_iota_transpose_perm(static_cast<int>(axis));
  return sharding;
}

}  // namespace

std::optional<std::string> ReadSharding(Source& source, absl::string_view text,
                                        const Attributes& meshes) {
  Cursor cursor(source, text);
  std::optional<OpSharding> sharding;
  if (cursor.Peek() != '"') {
    sharding = ReadShardy(cursor, meshes);
  } else if (const absl::string_view inside = cursor.String(); absl::StartsWith(inside, "{")) {
    sharding = ReadXla({source, inside});
  }
  return sharding ? std::optional(sharding->SerializeAsString()) : std::nullopt;
}

}  // namespace kiln::hlo

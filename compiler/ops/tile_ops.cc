// Sharding annotations, and the ops that compiler/partition/shard.h cuts and joins tensors with.
//
// `counts` says how many tiles each of a tensor's last axes has. The tiles of an axis are as equal
// as can be, and are numbered in row-major order.
#include <algorithm>
#include <vector>

#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

constexpr int64_t kMaxTiles = 64;

bool CheckCounts(OpContext& op, int64_t index) {
  const DimSpan counts = op.Ints("counts");
  if (!ValidateDims(counts).ok() || NumElements(counts) > kMaxTiles || index < 0 ||
      index >= NumElements(counts)) {
    op.Invalid("expected one of at most %d tiles, got number %d of %s", kMaxTiles, index,
               Print(counts));
  }
  return op.ok();
}

// Calls `visit` with each tiled axis, counted from the end, and the place of this node's tile on
// it.
void ForEachTiledAxis(OpContext& op,
                      absl::FunctionRef<void(int64_t axis, int64_t place, int64_t count)> visit) {
  int64_t index = op.Int("index");
  if (!CheckCounts(op, index)) return;
  const DimSpan counts = op.Ints("counts");
  for (int64_t axis = -1; axis >= -std::ssize(counts); index /= counts.end()[axis--]) {
    if (const int64_t count = counts.end()[axis]; count > 1) visit(axis, index % count, count);
  }
}

Value Piece(Value x, int64_t axis, int64_t place, int64_t count) {
  const auto start = [&](int64_t i) {
    return x.dim(axis) / count * i + std::min(x.dim(axis) % count, i);
  };
  return SliceAxis(x, axis, start(place), start(place + 1) - start(place));
}

void LowerTile(OpContext& op) {
  Value x = op.Input(0);
  if (op.Bool("exact") && x.rank() != op.Ints("counts").size()) {
    return op.Invalid("expected a sharding for each axis of %s, got %s", Print(x.type()),
                      Print(op.Ints("counts")));
  }
  ForEachTiledAxis(
      op, [&](int64_t axis, int64_t place, int64_t count) { x = Piece(x, axis, place, count); });
  op.Output(0, x);
}

// What broadcasts against the tile `peer`: a part of a whole tensor, or else a tile that is
// checked.
void LowerTileBeside(OpContext& op) {
  Value x = op.Input(0);
  const Value peer = op.Input(1);
  ForEachTiledAxis(op, [&](int64_t axis, int64_t place, int64_t count) {
    if (op.Bool("whole")) {
      if (-axis > x.rank() || x.dim(axis) == 1) return;
      x = Piece(x, axis, place, count);
    }
    if (x.dim(axis) == peer.dim(axis)) return;
    op.Invalid(
        "expected equal extents on a tiled axis, which cannot broadcast; got tiles of %s and %s",
        Print(x.type()), Print(peer.type()));
  });
  op.Output(0, x);
}

void LowerUntile(OpContext& op) {
  std::vector<Value> tiles = op.Inputs("tiles");
  const DimSpan counts = op.Ints("counts");
  if (!CheckCounts(op, 0)) return;
  if (tiles.size() != NumElements(counts)) return op.Invalid("expected %s tiles", Print(counts));
  for (int64_t axis = -1; axis >= -std::ssize(counts); --axis) {
    const size_t count = counts.end()[axis];
    if (count == 1) continue;
    for (size_t i = 0; i < tiles.size(); i += count) {
      tiles[i / count] = Concat(absl::MakeSpan(tiles).subspan(i, count), axis);
    }
    tiles.resize(tiles.size() / count);
  }
  op.Output(0, tiles[0]);
}

void LowerRows(OpContext& op) {
  const int64_t index = op.Int("index");
  const int64_t count = op.Int("count");
  if (index < 0 || index >= count || count > kMaxTiles)
    return op.Invalid("expected a part of at most %d", kMaxTiles);
  op.Output(0, Piece(op.Input(0, MinRank(1)), 0, index, count));
}

void LowerJoinRows(OpContext& op) {
  if (op.num_inputs() == 0) return op.Invalid("expected at least one input");
  op.Output(0, Concat(op.Inputs("parts"), 0));
}

void LowerAnnotation(OpContext& op) { op.Output(0, op.Input(0)); }

constexpr OpDef kOps[] = {
    {"XlaSharding", "input: T -> output: T",
     "T: {any}; sharding: string = ''; _XlaSharding: string = ''", LowerAnnotation},
    {"_Tile", "input: T -> output: T", "T: {any}; counts: ints; index: int; exact: bool = false",
     LowerTile},
    {"_TileBeside", "input: T, shape peer: Tpeer -> output: T",
     "T: {any}; Tpeer: {any}; counts: ints; index: int; whole: bool", LowerTileBeside},
    {"_Untile", "tiles: N*T -> output: T", "T: {any}; N: int; counts: ints", LowerUntile},
    {"_Rows", "input: T -> output: T", "T: {any}; index: int; count: int", LowerRows},
    {"_JoinRows", "parts: N*T -> output: T", "T: {any}; N: int", LowerJoinRows},
};

}  // namespace

OpTable TileOps() { return kOps; }

}  // namespace kiln

// An annotation cuts its tensor into tiles, and the tiles flow on through the ops that can work on
// each apart. Such an op is copied for each tile, and its own node becomes the gather of the
// copies:
//
//     x ─ annotation ─ MatMul ─ Relu ─ y         x ┬ tile ─ MatMul ─ Relu ┬ gather ─ y
//                                                  └ tile ─ MatMul ─ Relu ┘
//
// So whatever has no rule here reads the whole tensor, and gathers that nothing reads are pruned.
// Shapes are not known yet. Tiles are counted along the last axes, as broadcasting aligns them.
#include "compiler/partition/shard.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/ops/attr_reader.h"
#include "compiler/ops/tiling.h"

namespace kiln {
namespace {

// clang-format off
constexpr absl::string_view kElementwise[] = {
    "Abs", "Add", "AddN", "AddV2", "Cast", "Cos", "Elu", "Equal", "Erf", "Erfc", "Exp", "Expm1",
    "Greater", "GreaterEqual", "Identity", "LeakyRelu", "Less", "LessEqual", "Log", "Log1p",
    "Maximum", "Minimum", "Mul", "Neg", "NotEqual", "Pow", "RealDiv", "Reciprocal", "Relu", "Relu6",
    "Rsqrt", "SelectV2", "Selu", "Sigmoid", "Sin", "Softplus", "Sqrt", "Square",
    "SquaredDifference", "StopGradient", "Sub", "Tanh", "_HloDivide", "_HloNegate"};
// clang-format on

using Counts = std::vector<int64_t>;

// With `rank` axes or more, and no other leading 1.
Counts Padded(Counts counts, size_t rank) {
  while (counts.size() > rank && counts[0] == 1) counts.erase(counts.begin());
  counts.insert(counts.begin(), rank - std::min(rank, counts.size()), 1);
  return counts;
}

struct Tiles {
  Counts counts;  // Empty for a tensor that is whole.
  std::vector<int> devices;
  std::vector<Endpoint> parts;
};

// How many ways each axis of a product is cut.
struct ProductCut {
  Counts batch;
  int64_t rows;
  int64_t depth;
  int64_t columns;

  int64_t pieces() const { return NumElements(batch) * rows * depth * columns; }
};

class Sharder {
 public:
  Sharder(GraphEditor& graph, int devices) : graph_(graph), devices_(devices) {}

  absl::Status Run() {
    const int size = graph_.size();
    for (OpId id = 0; id < size; ++id) {
      if (graph_[id].op == "XlaSharding") KILN_RETURN_IF_ERROR(ReadAnnotation(id));
    }
    for (OpId id = 0; id < size; ++id) {
      const absl::StatusOr<BoundOp> op = Bind(graph_[id]);
      if (!op.ok() || op->is_host() || op->outputs.size() != 1) continue;
      if (std::optional<Tiles> tiles = Split(id, *op))
        Gather(id, op->outputs[0].dtype, *std::move(tiles));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status ReadAnnotation(OpId id) {
    OpNode& node = graph_[id];
    KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(node));
    const AttrReader attrs(op);
    const std::string& given = attrs.String("sharding");
    const absl::StatusOr<Tiling> tiling =
        ParseTiling(given.empty() ? attrs.String("_XlaSharding") : given, devices_);
    if (!tiling.ok()) return Blame(node, tiling.status());
    if (tiling->devices.empty() || IsHandle(op.outputs[0].dtype)) return absl::OkStatus();
    const Tiles tiles{Counts(tiling->counts.begin(), tiling->counts.end()), tiling->devices};
    if (tiles.devices.size() > 1) {
      annotations_[id] = tiles;
      wanted_.try_emplace(node.inputs[0], tiles);
      return absl::OkStatus();
    }
    node.attrs[kShardDeviceAttr] = int64_t{tiles.devices[0]};
    if (OpNode& producer = graph_[node.inputs[0].node]; !producer.inputs.empty()) {
      producer.attrs.try_emplace(kShardDeviceAttr, int64_t{tiles.devices[0]});
    }
    return absl::OkStatus();
  }

  std::optional<Tiles> Split(OpId id, const BoundOp& op) {
    const OpNode& node = graph_[id];
    if (annotations_.contains(id)) return SplitAnnotated(id, op);
    if (node.attrs.contains(kShardDeviceAttr)) return std::nullopt;
    if (node.op == "MatMul") return SplitProduct(id, op, "transpose_a", "transpose_b");
    if (node.op == "BatchMatMulV2") return SplitProduct(id, op, "adj_x", "adj_y");
    const auto tiled =
        std::ranges::find_if(node.inputs, [&](Endpoint x) { return tiled_.contains(x); });
    if (tiled == node.inputs.end()) return std::nullopt;
    const Counts counts = tiled_.at(*tiled).counts;
    const bool is_softmax = node.op == "Softmax" || node.op == "LogSoftmax";
    const bool adds_to_last =
        node.op == "BiasAdd" && AttrReader(op).String("data_format") == "NHWC";
    if (std::ranges::count(kElementwise, node.op) > 0 || adds_to_last ||
        (is_softmax && counts.back() == 1)) {
      return SplitBeside(id, op, tiled - node.inputs.begin(), node.inputs.size());
    }
    const bool is_conv = node.op == "Conv2D" || node.op == "DepthwiseConv2dNative";
    if (is_conv && tiled == node.inputs.begin() && counts == Counts{counts[0], 1, 1, 1}) {
      return SplitBeside(id, op, 0, 1);
    }
    return std::nullopt;
  }

  Tiles SplitAnnotated(OpId id, const BoundOp& op) {
    Tiles tiles = annotations_.at(id);
    for (int64_t i = 0; i < tiles.devices.size(); ++i) {
      OpNode node = TileNode(graph_[id].inputs[0], op.inputs[0].dtype, tiles.counts, i);
      node.attrs["exact"] = true;
      node.control_inputs = graph_[id].control_inputs;
      tiles.parts.push_back(Add(id, std::move(node), tiles.devices[i]));
    }
    return tiles;
  }

  // As input `lead` is tiled, and with it the others among the first `count`.
  Tiles SplitBeside(OpId id, const BoundOp& op, size_t lead, size_t count) {
    const std::vector<Endpoint> inputs = graph_[id].inputs;
    Tiles tiles = tiled_.at(inputs[lead]);
    for (int64_t i = 0; i < tiles.parts.size(); ++i) {
      OpNode node = graph_[id];
      for (size_t j = 0; j < count; ++j) {
        node.inputs[j] = inputs[j] == inputs[lead] ? tiles.parts[i]
                                                   : Beside(id, inputs[j], op.inputs[j].dtype,
                                                            op.inputs[lead].dtype, tiles, i);
      }
      tiles.parts[i] = Add(id, std::move(node), tiles.devices[i]);
    }
    return tiles;
  }

  // The last two axes, as the product reads them.
  static Counts Matrices(Counts counts, bool transposed) {
    counts = Padded(std::move(counts), 2);
    if (transposed) std::swap(counts.end()[-1], counts.end()[-2]);
    return counts;
  }

  // The left side's tiles are kept if both cannot be, and the result's if neither has any.
  ProductCut ChooseCut(const Counts& a, const Counts& b, const Counts& result, DType dtype) const {
    const auto batch = [](const Counts& counts) {
      return Counts(counts.begin(), counts.end() - 2);
    };
    if (NumElements(a) * NumElements(b) == 1 && result.size() == 2)
      return {{}, result[0], 1, result[1]};
    if (a.size() > 2) return {batch(a), a.end()[-2], 1, 1};
    ProductCut cut{{}, a[0], a[1] > 1 ? a[1] : b.end()[-2], b.back()};
    if (IsHalf(dtype)) cut.depth = 1;  // Each partial sum would be rounded.
    if (cut.pieces() > devices_) cut.columns = 1;
    if (cut.pieces() > devices_) cut.depth = 1;
    return cut;
  }

  std::optional<Tiles> SplitProduct(OpId id, const BoundOp& op, const char* turns_a,
                                    const char* turns_b) {
    const AttrReader attrs(op);
    const DType dtype = op.outputs[0].dtype;
    const Endpoint left = graph_[id].inputs[0];
    const Endpoint right = graph_[id].inputs[1];
    const Tiles layouts[] = {Find(tiled_, left), Find(tiled_, right), Find(wanted_, {id})};
    const ProductCut cut = ChooseCut(Matrices(layouts[0].counts, attrs.Bool(turns_a)),
                                     Matrices(layouts[1].counts, attrs.Bool(turns_b)),
                                     Padded(layouts[2].counts, 2), dtype);
    if (cut.pieces() == 1) return std::nullopt;
    const auto* as_many =
        std::ranges::find(layouts, cut.pieces(), [](const Tiles& t) { return t.devices.size(); });

    Counts left_counts = cut.batch;
    left_counts.insert(left_counts.end(), {cut.rows, cut.depth});
    left_counts = Matrices(left_counts, attrs.Bool(turns_a));
    const Counts right_counts = Matrices({cut.depth, cut.columns}, attrs.Bool(turns_b));
    Tiles tiles{cut.batch};
    tiles.counts.insert(tiles.counts.end(), {cut.rows, cut.columns});
    std::vector<Endpoint> terms;
    for (int64_t piece = 0; piece < cut.pieces(); ++piece) {
      const int64_t k = piece % cut.depth;
      const int64_t column = piece / cut.depth % cut.columns;
      const int64_t row = piece / cut.depth / cut.columns;  // It counts batches too.
      const int64_t a = attrs.Bool(turns_a) ? k * cut.rows + row : row * cut.depth + k;
      const int64_t b = attrs.Bool(turns_b) ? column * cut.depth + k : k * cut.columns + column;
      const int64_t holder = as_many == &layouts[0] && cut.columns == 1 ? a
                             : as_many == &layouts[1] && cut.rows == 1  ? b
                                                                        : piece;
      const int device =
          as_many != std::end(layouts) ? as_many->devices[holder] : static_cast<int>(piece);
      OpNode node = graph_[id];
      node.inputs = {Add(id, TileNode(left, dtype, left_counts, a), device),
                     Add(id, TileNode(right, dtype, right_counts, b), device)};
      if (!cut.batch.empty()) {
        Counts batches = cut.batch;
        batches.insert(batches.end(), {1, 1});
        node.inputs[1] = Add(id,
                             BesideNode({node.inputs[1], node.inputs[0]}, dtype, dtype, batches,
                                        row / cut.rows, true),
                             device);
      }
      terms.push_back(Add(id, std::move(node), device));
      if (k + 1 < cut.depth) continue;
      const OpNode sum{.op = "AddN",
                       .inputs = std::exchange(terms, {}),
                       .attrs = {{"T", dtype}, {"N", cut.depth}}};
      tiles.parts.push_back(cut.depth == 1 ? sum.inputs[0] : Add(id, sum, device));
      tiles.devices.push_back(device);
    }
    return tiles;
  }

  static Tiles Find(const absl::flat_hash_map<Endpoint, Tiles>& known, Endpoint x) {
    const auto found = known.find(x);
    return found != known.end() ? found->second : Tiles();
  }

  // The tile itself, if `x` is cut that way already.
  std::optional<Endpoint> KnownTile(Endpoint x, const Counts& counts, int64_t index) const {
    const auto found = tiled_.find(x);
    if (found == tiled_.end() || found->second.counts != Padded(counts, 0)) return std::nullopt;
    return found->second.parts[index];
  }

  OpNode TileNode(Endpoint x, DType dtype, const Counts& counts, int64_t index) const {
    const std::optional<Endpoint> known = KnownTile(x, counts, index);
    return {.op = "_Tile",
            .inputs = {known.value_or(x)},
            .attrs = {{"T", dtype},
                      {"counts", known ? Counts(counts.size(), 1) : counts},
                      {"index", known ? 0 : index}}};
  }

  static OpNode BesideNode(std::vector<Endpoint> inputs, DType dtype, DType peer,
                           const Counts& counts, int64_t index, bool whole) {
    return {
        .op = "_TileBeside",
        .inputs = std::move(inputs),
        .attrs = {
            {"T", dtype}, {"Tpeer", peer}, {"counts", counts}, {"index", index}, {"whole", whole}}};
  }

  Endpoint Beside(OpId id, Endpoint x, DType dtype, DType peer, const Tiles& tiles, int64_t index) {
    const std::optional<Endpoint> known = KnownTile(x, tiles.counts, index);
    return Add(id,
               BesideNode({known.value_or(x), tiles.parts[index]}, dtype, peer, tiles.counts, index,
                          !known),
               tiles.devices[index]);
  }

  Endpoint Add(OpId original, OpNode node, int device) {
    const std::string kind = node.op == graph_[original].op ? "" : "/" + node.op;
    node.name = absl::StrCat(graph_[original].name, "/shard", device, kind);
    node.attrs[kShardDeviceAttr] = int64_t{device};
    node.attrs.erase("_cluster");
    return {graph_.Add(std::move(node), original)};
  }

  void Gather(OpId id, DType dtype, Tiles tiles) {
    tiles.counts = Padded(tiles.counts, 0);
    OpNode& node = graph_[id];
    node = {.name = node.name,
            .op = "_Untile",
            .inputs = tiles.parts,
            .attrs = {{"T", dtype}, {"N", std::ssize(tiles.parts)}, {"counts", tiles.counts}}};
    if (tiles.parts.size() > 1) tiled_[{id}] = std::move(tiles);
  }

  GraphEditor& graph_;
  const int devices_;
  absl::flat_hash_map<OpId, Tiles> annotations_;  // Those that tile. They have no parts.
  absl::flat_hash_map<Endpoint, Tiles> wanted_;   // What they annotate.
  absl::flat_hash_map<Endpoint, Tiles> tiled_;
};

}  // namespace

absl::StatusOr<CutGraph> ShardAnnotated(CutGraph graph, int devices) {
  for (OpId id = 0; id < graph.graph->size(); ++id) {
    if (graph.graph->node(id).op != "XlaSharding") continue;
    GraphEditor editor(graph);
    KILN_RETURN_IF_ERROR(Sharder(editor, devices).Run());
    return std::move(editor).Finish();
  }
  return graph;
}

void PinShards(const OpGraph& graph, Pins& pins) {
  for (OpId id = 0; id < graph.size(); ++id) {
    const auto attr = graph.node(id).attrs.find(kShardDeviceAttr);
    const auto* device =
        attr != graph.node(id).attrs.end() ? std::get_if<int64_t>(&attr->second) : nullptr;
    if (device == nullptr || *device < 0 || *device >= kMaxDevices) continue;
    const DeviceSet only = OnlyDevice(static_cast<int>(*device));
    if ((pins.allowed[pins.group[id]] & only) == 0) continue;
    pins.group[id] = static_cast<int>(pins.allowed.size());
    pins.allowed.push_back(only);
  }
}

}  // namespace kiln

// A task is a block of tiles by a group of panels, and all that it makes stays in its thread's
// cache:
//
//     transform each tile's patch                     points   [point, tile, channel]
//     for each panel
//       for each point, a small dot                   products [point, tile, column]
//       transform the products along a row of tiles   results  [line, pixel, column]
//       run the epilogue on those
//
// The transforms smear a NaN or an infinity over its whole tile. So a tile that is not finite is
// computed again by the direct dot, which gives exactly what it would have given alone.
#include "devices/cpu/winograd_launch.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/formula.h"
#include "compiler/passes/reach.h"
#include "devices/cpu/dot_launch.h"
#include "devices/cpu/scratch.h"
#include "devices/cpu/winograd_emitter.h"

namespace kiln {
namespace {

constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kCacheLine = 64;
constexpr int64_t kMaxChannels = 1024;
constexpr int64_t kMaxBlockTiles = 64;
constexpr int64_t kCachedWeightBytes = 640 << 10;

int64_t Points(int m) { return int64_t{m + 2} * (m + 2); }

int64_t CountTiles(const WinogradPlan& plan) {
  return plan.images * CeilDiv(plan.height, plan.m) * CeilDiv(plan.width, plan.m);
}

// A block's points and products fill the cache, but for room for the weights to pass through. With
// a small cache, reading the weights more often would cost more than overflowing it.
int64_t MostTiles(const WinogradPlan& plan, int64_t panel_width, const Target& target) {
  const int64_t room = std::max<int64_t>(target.cache_bytes - (256 << 10), 768 << 10);
  const int64_t bytes = Points(plan.m) * (plan.channels + panel_width) * kFloat;
  return std::clamp<int64_t>(room / bytes, 6, kMaxBlockTiles);
}

// In cycles for each vector of one tap's weights. Weights that are used a few times only are bound
// by memory, and there are more of them the larger the tile.
double Cost(const WinogradPlan& plan, int64_t panel_width, const Target& target) {
  const double cycles_to_fetch = 0.22 * target.vector_bytes;
  if (plan.m == 1) {
    return 9 * std::max(static_cast<double>(CountTiles(plan)) / 2, cycles_to_fetch);
  }
  const auto tiles = static_cast<double>(CountTiles(plan));
  const auto columns = static_cast<double>(plan.panels * panel_width);
  const double transforms = 5 * tiles * (1 / columns + 1 / static_cast<double>(plan.channels));
  const double loads =
      static_cast<double>(CeilDiv(CountTiles(plan), MostTiles(plan, panel_width, target)));
  const bool stay_cached = plan.weights.bytes() / 9 * Points(plan.m) <= kCachedWeightBytes;
  return static_cast<double>(Points(plan.m)) *
         (std::max(0.56 * tiles, (stay_cached ? 1 : loads) * cycles_to_fetch) + transforms);
}

// Takes `count` iterations of `step` off the inside of `nest`, if it starts with those.
bool PopSteps(Nest& nest, int64_t step, int64_t count) {
  if (nest.empty() || nest.back().steps[0] != step || nest.back().extent % count != 0) return false;
  nest.back() = {nest.back().extent / count, {step * count}};
  if (nest.back().extent == 1) nest.pop_back();
  return true;
}

class WinogradLaunch final : public Launch {
 public:
  WinogradLaunch(const Kernel& kernel, const Anatomy& anatomy, WinogradPlan plan,
                 Tensor transformed, LaunchContext context)
      : plan_(std::move(plan)),
        transformed_(std::move(transformed)),
        left_(anatomy.left),
        starts_(kernel),
        columns_(Iterations(NestOf(kernel, LoopRole::kColumn))),
        width_(kernel.panel_width),
        row_bytes_(width_ * kFloat),
        vectors_(row_bytes_ / context.target.vector_bytes),
        across_(CeilDiv(plan_.width, plan_.m)),
        down_(CeilDiv(plan_.height, plan_.m)),
        direct_(kernel, context),
        epilogue_(anatomy, row_bytes_, context),
        tiles_({DType::kF32, static_cast<int>(vectors_), /*unit_steps=*/true}, context) {
    context.requests.push_back({absl::StrCat("winograd m=", plan_.m),
                                [m = plan_.m](Code& code) { EmitWinogradTransforms(m, code); },
                                &transforms_});
    // Threads that share a block each transform it, but read only their own weights.
    const int64_t count = CountTiles(plan_);
    blocks_ = CeilDiv(count, MostTiles(plan_, width_, context.target));
    if (blocks_ > 1) blocks_ = RoundUp(blocks_, context.threads);
    blocks_ = std::max(blocks_, std::min(context.threads / plan_.panels, count / tiles_.tallest()));
    blocks_ = std::min(blocks_, count);
    groups_ = std::min(plan_.panels, CeilDiv(context.threads, blocks_));
    // An odd number of cache lines keeps the points from competing for the same sets.
    const int64_t most = CeilDiv(count, blocks_);
    channel_bytes_ = RoundUp(plan_.channels * kFloat, kCacheLine);
    point_step_ = (most * channel_bytes_) | kCacheLine;
    product_step_ = RoundUp(most * row_bytes_, kCacheLine) | kCacheLine;
    line_step_ = std::min(most, across_) * plan_.m * row_bytes_;
  }

  int64_t tasks() const override { return blocks_ * groups_; }
  double cycles() const override { return direct_.cycles() / 2; }
  std::string method() const override { return absl::StrCat("winograd", plan_.m, "x", plan_.m); }

  void Run(int64_t task, Buffers buffers) const override {
    const Interval tiles = Share(CountTiles(plan_), task / groups_, blocks_);
    const Interval panels = Share(plan_.panels, task % groups_, groups_);
    const int64_t count = Points(plan_.m);
    const int64_t points = ThreadScratch(
        ScratchUse::kWinograd, count * (point_step_ + product_step_) + plan_.m * line_step_);
    const int64_t products = points + count * point_step_;
    TransformPatches(starts_.Resolve(buffers)[left_], tiles, points);
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      Multiply(points, tiles.size(), panel, products);
      for (int64_t tile = tiles.begin; tile < tiles.end;) {
        const Interval run{tile, std::min(tiles.end, (tile / across_ + 1) * across_)};
        Finish(run, panel, products + (tile - tiles.begin) * row_bytes_,
               products + count * product_step_, buffers);
        tile = run.end;
      }
    }
  }

 private:
  // Of a tile's first result.
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  static Interval Share(int64_t count, int64_t index, int64_t shares) {
    return {count * index / shares, count * (index + 1) / shares};
  }

  Corner CornerOf(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * plan_.m, tile % across_ * plan_.m};
  }

  // A patch that overhangs the image repeats its edge, which reaches only results that are dropped.
  void TransformPatches(int64_t input, Interval tiles, int64_t points) const {
    PatchArgs args{.channels = plan_.channels, .points = points, .point_step = point_step_};
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, args.points += channel_bytes_) {
      const auto [image, y, x] = CornerOf(tile);
      for (int i = 0; i < plan_.m + 2; ++i) {
        args.rows[i] =
            input + image * plan_.image_step + std::min(y + i, plan_.height + 1) * plan_.line_step;
        args.columns[i] = std::min(x + i, plan_.width + 1) * plan_.pixel_step;
      }
      transforms_->function<PatchFunction>(0)(&args);
    }
  }

  void Multiply(int64_t points, int64_t tiles, int64_t panel, int64_t products) const {
    std::array<int64_t, kMaxBlockTiles> rows{};
    for (int64_t i = 0; i < tiles; ++i) rows[i] = points + i * channel_bytes_;
    const int64_t weight_step = plan_.channels * row_bytes_;
    int64_t offset = 0;
    TileArgs args{.rows = rows.data(),
                  .segments = &offset,
                  .segment_count = 1,
                  .depth = plan_.channels,
                  .panel = reinterpret_cast<int64_t>(transformed_.data()) +
                           panel * Points(plan_.m) * weight_step,
                  .sums = products,
                  .prefetch_step = tiles_.PrefetchStep(tiles)};
    for (int64_t point = 0; point < Points(plan_.m); ++point) {
      args.prefetch = args.panel + weight_step;
      tiles_.Run(args, tiles);
      offset += point_step_;
      args.panel += weight_step;
      args.sums += product_step_;
    }
  }

  // `tiles` lie side by side.
  void Finish(Interval tiles, int64_t panel, int64_t products, int64_t results,
              Buffers buffers) const {
    absl::InlinedVector<int64_t, 4> spoilt;
    ProductArgs args{products, product_step_, vectors_, results, line_step_};
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      transforms_->function<ProductFunction>(1)(&args);
      if (args.all_finite == 0) spoilt.push_back(tile);
      args.points += row_bytes_;
      args.results += plan_.m * row_bytes_;
    }
    const PerAccess starts = epilogue_.Starts(buffers, 0);
    const Interval columns{panel * width_, std::min((panel + 1) * width_, columns_)};
    ForEachLine(tiles, [&](int line, Interval rows) {
      epilogue_.Run(starts, results + line * line_step_, rows, columns);
    });
    for (int64_t tile : spoilt) {
      ForEachLine({tile, tile + 1}, [&](int /*line*/, Interval rows) {
        direct_.RunRectangle(0, rows, {panel, panel + 1}, buffers);
      });
    }
  }

  // Gives the dot's rows that each line of `tiles` covers.
  void ForEachLine(Interval tiles, absl::FunctionRef<void(int, Interval)> body) const {
    const auto [image, y, x] = CornerOf(tiles.begin);
    const int64_t pixels = std::min(tiles.size() * plan_.m, plan_.width - x);
    for (int line = 0; line < plan_.m && y + line < plan_.height; ++line) {
      const int64_t row = (image * plan_.height + y + line) * plan_.width + x;
      body(line, {row, row + pixels});
    }
  }

  const WinogradPlan plan_;
  const Tensor transformed_;  // [panels, points, channels, panel width]
  const int left_;
  const StartAddresses starts_;
  const int64_t columns_;
  const int64_t width_;
  const int64_t row_bytes_;  // Of a panel.
  const int64_t vectors_;
  const int64_t across_;  // Tiles of one image.
  const int64_t down_;
  DotLaunch direct_;
  Epilogue epilogue_;
  Tiles tiles_;
  std::shared_ptr<const MachineCode> transforms_;

  int64_t blocks_;
  int64_t groups_;
  int64_t channel_bytes_;
  int64_t point_step_;
  int64_t product_step_;
  int64_t line_step_;
};

}  // namespace

std::optional<WinogradPlan> PlanWinograd(const Graph& graph, const Kernel& kernel,
                                         const Target& target) {
  if (kernel.panel_width == 0 || !kernel.over_windows || IsOnBytes(kernel)) return std::nullopt;
  const Anatomy anatomy(kernel);
  const Access& right = kernel.accesses[anatomy.right];
  const Tensor& weights = graph[right.buffer].attrs.value;
  Nest rows = Restrict(NestOf(kernel, LoopRole::kRow), {anatomy.left});
  Nest taps = Restrict(NestOf(kernel, LoopRole::kReduced), {anatomy.left});
  const int64_t depth = Iterations(taps);
  const int64_t panels = right.indexed[0].extent;
  const Nest packed = Restrict(NestOf(kernel, LoopRole::kReduced), {anatomy.right});
  if (anatomy.dtype != DType::kF32 || !NestOf(kernel, LoopRole::kParallel).empty() ||
      !weights.has_value() || weights.size() != panels * depth * kernel.panel_width ||
      packed.size() != 1 || packed[0].steps[0] != kernel.panel_width * kFloat ||
      (panels > 1 && right.indexed[0].stride != depth * kernel.panel_width) || depth % 9 != 0 ||
      depth / 9 > kMaxChannels || rows.size() < 2 || rows.size() > 3) {
    return std::nullopt;
  }
  // The taps must step as the results do.
  const Axis x = PopInnermost(rows, 1);
  const Axis y = PopInnermost(rows, 1);
  const Axis images = PopInnermost(rows, 1);
  if (!PopSteps(taps, kFloat, depth / 9) || !PopSteps(taps, x.steps[0], 3) ||
      !PopSteps(taps, y.steps[0], 3)) {
    return std::nullopt;
  }
  WinogradPlan plan{1,
                    images.extent,
                    y.extent,
                    x.extent,
                    depth / 9,
                    panels,
                    images.steps[0],
                    y.steps[0],
                    x.steps[0],
                    weights.Reshaped({panels, 3, 3, depth / 9, kernel.panel_width})};
  WinogradPlan best = plan;
  double least = 0.85 * Cost(plan, kernel.panel_width, target);
  for (plan.m = 2; plan.m <= 4; plan.m += 2) {
    const double cost = Cost(plan, kernel.panel_width, target);
    if (cost < least) best = plan;
    least = std::min(least, cost);
  }
  return best.m > 1 ? std::optional(best) : std::nullopt;
}

absl::StatusOr<Graph> WinogradRecipe(const WinogradPlan& plan) {
  const std::vector<double> g = WinogradFilterMatrix(plan.m);
  const int64_t size = plan.m + 2;
  std::vector<double> both;  // [points, 9]
  for (Dims i(4, 0); both.empty() || NextIndex({size, size, 3, 3}, i);) {
    both.push_back(g[3 * i[0] + i[2]] * g[3 * i[1] + i[3]]);
  }
  Builder builder;
  const Value weights = builder.Param(plan.weights.type());
  const Value matrix =
      builder.Constant(Tensor::FromDoubles({DType::kF32, {size * size, 9, 1}}, both));
  const Value taps = Reshape(weights, {plan.panels, 1, 9, weights.size() / plan.panels / 9});
  const Value transformed = ReduceSum(matrix * taps, {2});
  return std::move(builder).Finish({transformed});
}

std::unique_ptr<Launch> NewWinogradLaunch(const Kernel& kernel, WinogradPlan plan,
                                          Tensor transformed, LaunchContext context) {
  return std::make_unique<WinogradLaunch>(kernel, Anatomy(kernel), std::move(plan),
                                          std::move(transformed), context);
}

}  // namespace kiln

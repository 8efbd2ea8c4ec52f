// A dot is a schedule over compiled tiles. A task is a block of rows by a group of panels:
//
//     for each slab of the depth              sized so that both sides' parts stay in L2
//       for each panel of the group
//         tiles:  sums += left[block, slab] x panel[slab]
//
// In the last slab, the tiles finish a plain epilogue themselves. Any other is a loop kernel, run
// after each strip of rows while its sums are in L1. So one tile serves every epilogue, and the
// sums never leave the core. The slabs depend on the depth alone, so threads and block sizes change
// no result.
#include "devices/cpu/dot_launch.h"

#include <algorithm>
#include <array>

#include "devices/cpu/scratch.h"

namespace kiln {
namespace {

constexpr int64_t kMaxBlockRows = 192;
constexpr int64_t kMaxSlabDepth = 768;
constexpr int64_t kSumsBytes = 256 << 10;
constexpr int64_t kStripBytes = 12 << 10;
constexpr double kMinCyclesPerTask = 8192;
constexpr int kTasksPerThread = 8;
constexpr double kMaxCyclesInTurn = 4e6;  // Longer work needs finer tasks more than a warm cache.

// The size of the fewest equal pieces of at most `most`.
int64_t EvenPiece(int64_t extent, int64_t most) { return CeilDiv(extent, CeilDiv(extent, most)); }

// For the left side and the right. A quad of bytes is one step.
Nest StepsOfDepth(Kernel kernel, const Anatomy& anatomy) {
  if (anatomy.on_bytes) kernel.loops.back().extent = 1;
  return Restrict(NestOf(kernel, LoopRole::kReduced), {anatomy.left, anatomy.right});
}

}  // namespace

DotLaunch::RowWalk::RowWalk(const Kernel& kernel, int access)
    : access_(access),
      lines_(Restrict(NestOf(kernel, LoopRole::kRow), {access})),
      line_(PopInnermost(lines_, 1)) {}

void DotLaunch::RowWalk::Locate(const PerAccess& starts, Interval rows, int64_t* addresses) const {
  const int64_t step = line_.steps[0];
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t along = row % line_.extent;
    int64_t address = starts[access_] + along * step;
    Advance(lines_, row / line_.extent, {&address, 1});
    for (const int64_t end = std::min(rows.end, row + line_.extent - along); row < end; ++row) {
      *addresses++ = address;
      address += step;
    }
  }
}

// The addresses for one block of rows.
struct DotLaunch::Block {
  Interval rows;
  PerAccess starts;
  PerAccess epilogue_starts;
  std::array<int64_t, kMaxBlockRows> left;
  std::array<int64_t, kMaxBlockRows> results;
  std::array<int64_t, kMaxBlockRows> residuals;
};

DotLaunch::DotLaunch(const Kernel& kernel, const Anatomy& anatomy, LaunchContext context)
    : threads_(context.threads),
      cache_bytes_(context.target.cache_bytes),
      right_(anatomy.right),
      starts_(kernel),
      batches_(NestOf(kernel, LoopRole::kParallel)),
      rows_(Iterations(NestOf(kernel, LoopRole::kRow))),
      columns_(Iterations(NestOf(kernel, LoopRole::kColumn))),
      width_(kernel.panel_width),
      row_bytes_(width_ * SizeOf(anatomy.dtype)),
      panels_(CeilDiv(columns_, width_)),
      panel_stride_(kernel.accesses[right_].indexed[0].stride * UnitsOf(kernel)[right_]),
      // Reading the panels takes as long as a few more rows would.
      cycles_(EstimateCycles(kernel, context.target) * (1 + 4 / static_cast<double>(rows_))),
      left_rows_(kernel, anatomy.left),
      plain_(AsPlainEpilogue(kernel)) {
  CutDepth(StepsOfDepth(kernel, anatomy));
  tiles_.emplace(
      TileFamily{anatomy.dtype, static_cast<int>(row_bytes_ / context.target.vector_bytes),
                 left_step_ == SizeOf(anatomy.dtype) && panel_step_ == row_bytes_,
                 anatomy.on_bytes},
      context);
  if (plain_) result_rows_.emplace(kernel, plain_->result);
  if (plain_ && plain_->residual >= 0) residual_rows_.emplace(kernel, plain_->residual);
  if (!plain_ || (columns_ % width_ != 0 && !context.target.cheap_masked_stores))
    epilogue_.emplace(anatomy, row_bytes_, context);
  CutResult(context.threads);
}

// The steps of `depth` are the left side's and the right side's.
void DotLaunch::CutDepth(Nest depth) {
  const Axis run = PopInnermost(depth, 2);
  left_step_ = run.steps[0];
  panel_step_ = run.steps[1];
  const int64_t count = Iterations(depth);
  const int64_t piece = EvenPiece(run.extent, kMaxSlabDepth);
  const int64_t together = EvenPiece(count, std::max<int64_t>(kMaxSlabDepth / run.extent, 1));
  for (int64_t segment = 0; segment < count; ++segment) {
    for (int64_t k = 0; k < run.extent; k += piece) {
      int64_t offsets[] = {k * left_step_, k * panel_step_};
      Advance(depth, segment, absl::MakeSpan(offsets));
      if (segment % together == 0) {
        slabs_.push_back({segments_.size(), std::min(together, count - segment),
                          std::min(piece, run.extent - k), offsets[1]});
      }
      segments_.push_back(offsets[0]);
    }
  }
}

void DotLaunch::CutResult(int threads) {
  const auto worthwhile = static_cast<int64_t>(std::min(cycles_ / kMinCyclesPerTask, 1e9));
  const int64_t most = threads == 1 ? 1 : int64_t{threads} * kTasksPerThread;
  const int64_t wanted = CeilDiv(std::clamp<int64_t>(worthwhile, 1, most), Iterations(batches_));
  // Threads divide the larger side between them, and each reads all of the smaller.
  split_rows_ = rows_ >= columns_;
  const int64_t tile_rows = tiles_->tallest();
  blocks_ = CeilDiv(rows_, kMaxBlockRows / tile_rows * tile_rows);
  const int64_t blocks_wanted = split_rows_ ? wanted : CeilDiv(wanted, panels_);
  blocks_ = std::max(blocks_, std::min(blocks_wanted, rows_ / (4 * tile_rows)));
  block_rows_ = RoundUp(CeilDiv(rows_, blocks_), tile_rows);
  blocks_ = CeilDiv(rows_, block_rows_);
  group_panels_ = std::min(CeilDiv(panels_, CeilDiv(wanted, blocks_)), MostPanels(block_rows_));
  groups_ = CeilDiv(panels_, group_panels_);
}

// With several slabs, the sums of a whole group wait between them.
int64_t DotLaunch::MostPanels(int64_t rows) const {
  constexpr int64_t kLongestTask = 64;
  return slabs_.size() == 1 ? kLongestTask : kSumsBytes / (rows * row_bytes_);
}

// A loop reads the same weights in every turn. Each thread goes back and forth over its share, so
// that it starts with what is still in its cache even if the share is too large. A share is one
// task.
class DotLaunch::Turn final : public Launch {
 public:
  Turn(const DotLaunch& dot, Sweep sweep) : dot_(dot), sweep_(sweep) {}

  int64_t tasks() const override { return std::min<int64_t>(dot_.threads_, dot_.tasks()); }
  double cycles() const override { return dot_.cycles(); }
  void Run(int64_t share, Buffers buffers) const override {
    const int64_t begin = dot_.tasks() * share / tasks();
    const int64_t end = dot_.tasks() * (share + 1) / tasks();
    for (int64_t i = 0; i < end - begin; ++i) {
      dot_.Run(sweep_.backward ? end - 1 - i : begin + i, buffers, sweep_);
    }
  }

 private:
  const DotLaunch& dot_;
  const Sweep sweep_;
};

std::unique_ptr<Launch> DotLaunch::InTurns(bool odd) const {
  if (cycles_ > kMaxCyclesInTurn) return nullptr;
  const int64_t share =
      Iterations(batches_) * panels_ * panel_stride_ / (split_rows_ ? 1 : threads_);
  const bool is_packed = panel_step_ == row_bytes_;
  return std::make_unique<Turn>(*this, Sweep{odd, !is_packed || share > cache_bytes_});
}

void DotLaunch::Run(int64_t task, Buffers buffers, Sweep sweep) const {
  const int64_t at = task % (blocks_ * groups_);
  const int64_t row = (split_rows_ ? at / groups_ : at % blocks_) * block_rows_;
  const int64_t panel = (split_rows_ ? at % groups_ : at / blocks_) * group_panels_;
  RunBlock(task / (blocks_ * groups_), {row, std::min(row + block_rows_, rows_)},
           {panel, std::min(panel + group_panels_, panels_)}, buffers, sweep);
}

void DotLaunch::RunPart(Interval results, Buffers buffers) const {
  const int64_t end = results.end / columns_;
  for (int64_t row = results.begin / columns_; row < end;) {
    const int64_t first = row % rows_;
    const int64_t count = std::min(end - row, rows_ - first);
    RunRectangle(row / rows_, {first, first + count}, {0, panels_}, buffers);
    row += count;
  }
}

void DotLaunch::RunRectangle(int64_t batch, Interval rows, Interval panels, Buffers buffers) const {
  const int64_t height = EvenPiece(rows.size(), kMaxBlockRows);
  const int64_t group = MostPanels(height);
  for (int64_t row = rows.begin; row < rows.end; row += height) {
    for (int64_t panel = panels.begin; panel < panels.end; panel += group) {
      RunBlock(batch, {row, std::min(row + height, rows.end)},
               {panel, std::min(panel + group, panels.end)}, buffers, {});
    }
  }
}

void DotLaunch::RunBlock(int64_t batch, Interval rows, Interval panels, Buffers buffers,
                         Sweep sweep) const {
  Block block;  // NOLINT(cppcoreguidelines-pro-type-member-init): the tables are filled as needed.
  block.rows = rows;
  block.starts = starts_.Resolve(buffers);
  Advance(batches_, batch, absl::MakeSpan(block.starts));
  if (epilogue_) block.epilogue_starts = epilogue_->Starts(buffers, batch);
  left_rows_.Locate(block.starts, rows, block.left.data());
  if (result_rows_) result_rows_->Locate(block.starts, rows, block.results.data());
  if (residual_rows_) residual_rows_->Locate(block.starts, rows, block.residuals.data());
  const auto weights = [&](const Slab& slab, int64_t panel) {
    return block.starts[right_] + panel * panel_stride_ + slab.panel_offset;
  };

  const int64_t scratch = ThreadScratch(ScratchUse::kSums, kSumsBytes);
  TileArgs args{.rows = block.left.data(),
                .left_step = left_step_,
                .panel_step = panel_step_,
                .prefetch_step = sweep.prefetches ? tiles_->PrefetchStep(rows.size()) : 0};
  const int64_t step = sweep.backward ? -1 : 1;
  const int64_t first = sweep.backward ? panels.end - 1 : panels.begin;
  const int64_t end = first + step * panels.size();
  const auto next_weights = [&](const Slab& slab, int64_t panel) {
    if (!sweep.prefetches) return block.left[0];  // It is at hand, and so costs nothing.
    if (panel + step != end) return weights(slab, panel + step);
    if (&slab != &slabs_.back()) return weights((&slab)[1], first);
    return weights(slabs_[0], std::max<int64_t>(end, 0) % panels_);
  };
  for (const Slab& slab : slabs_) {
    const bool last = &slab == &slabs_.back();
    args.segments = &segments_[slab.first_segment];
    args.segment_count = slab.segment_count;
    args.depth = slab.depth;
    args.resume = &slab - slabs_.data();
    for (int64_t panel = first; panel != end; panel += step) {
      args.panel = weights(slab, panel);
      args.prefetch = next_weights(slab, panel);
      const int64_t waiting = slabs_.size() == 1 ? 0 : (panel - panels.begin) * rows.size();
      args.sums = scratch + waiting * row_bytes_;
      last ? FinishPanel(args, block, panel) : tiles_->Run(args, rows.size());
    }
  }
}

void DotLaunch::FinishPanel(TileArgs args, const Block& block, int64_t panel) const {
  const Interval columns{panel * width_, std::min((panel + 1) * width_, columns_)};
  if (plain_ && (columns.size() == width_ || !epilogue_)) {
    args.results = block.results.data();
    const bool requantizes = plain_->scale >= 0;
    const auto columns_of = [&](int access) { return block.starts[access] + panel * row_bytes_; };
    args.column = panel * (requantizes ? width_ : row_bytes_);
    args.spare_columns = width_ - columns.size();
    if (requantizes) {
      args.has_one_scale = plain_->has_one_scale ? 1 : 0;
      args.scales = plain_->has_one_scale ? block.starts[plain_->scale] : columns_of(plain_->scale);
      args.offset = block.starts[plain_->offset];
    }
    if (plain_->bias >= 0) args.bias = columns_of(plain_->bias);
    if (plain_->late_bias >= 0) args.late_bias = columns_of(plain_->late_bias);
    if (plain_->residual >= 0) args.residuals = block.residuals.data();
    if (plain_->floor) args.floor = &*plain_->floor;
    if (plain_->ceiling) args.ceiling = &*plain_->ceiling;
    return tiles_->Run(args, block.rows.size());
  }
  const int64_t tallest = tiles_->tallest();
  const int64_t tiles =
      EvenPiece(CeilDiv(block.rows.size(), tallest), kStripBytes / row_bytes_ / tallest);
  for (int64_t row = block.rows.begin; row < block.rows.end; row += tiles * tallest) {
    const Interval strip{row, std::min(row + tiles * tallest, block.rows.end)};
    tiles_->Run(args, strip.size());
    epilogue_->Run(block.epilogue_starts, args.sums, strip, columns);
    args.rows += strip.size();
    args.prefetch += tiles * args.segment_count * args.depth * args.prefetch_step;
    if (args.resume != 0) args.sums += strip.size() * row_bytes_;
  }
}

}  // namespace kiln

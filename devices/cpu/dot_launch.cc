// A dot is a schedule over two compiled kernels. A task is a block of rows by a group of panels:
//
//     for each slab of the depth              sized so that both sides' parts stay in L2
//       for each panel of the group
//         for each strip of rows              sized so that its sums stay in L1
//           tiles:     sums += left[strip, slab] x panel[slab]
//           epilogue:  after the last slab, the fused loop kernel turns sums into results
//
// So one tile serves every epilogue, and the sums never leave the core. Each sum adds its terms in
// order of depth whatever the blocking, so threads and block sizes change no result.
#include <algorithm>
#include <array>
#include <utility>

#include "base/memory.h"
#include "devices/cpu/launch.h"
#include "devices/cpu/loop_call.h"
#include "devices/cpu/tile_emitter.h"

namespace kiln {
namespace {

constexpr int64_t kMaxBlockRows = 192;
constexpr int64_t kMaxSlabDepth = 768;
constexpr int64_t kSumsBytes = 256 << 10;
constexpr int64_t kStripBytes = 12 << 10;
constexpr int64_t kCacheLine = 64;
constexpr double kMinCyclesPerTask = 8192;
constexpr int kTasksPerThread = 8;

int64_t ThreadSums() {
  struct alignas(kBufferAlignment) Sums {
    std::byte bytes[kSumsBytes];
  };
  thread_local const auto kSums = std::make_unique_for_overwrite<Sums>();
  return reinterpret_cast<int64_t>(kSums.get());
}

// The dot's place in its kernel: the accesses of its two sides, and those of everything else.
struct Anatomy {
  explicit Anatomy(const Kernel& kernel) {
    const Instruction& dot = *FindAnchor(kernel.body);
    dtype = dot.dtype;
    left = kernel.body[dot.operands[0]].access;
    right = kernel.body[dot.operands[1]].access;

    // The epilogue is the body with the dot as a load, through what was the left side's access.
    std::vector<int> renumbered;
    for (Instruction instruction : kernel.body) {
      const bool is_dot = instruction.prim == Prim::kPackedDot;
      renumbered.push_back(static_cast<int>(epilogue.body.size()));
      if (instruction.access == left || instruction.access == right) continue;
      if (is_dot) instruction = {Prim::kGather, dtype, {}, left};
      for (int& operand : instruction.operands) operand = renumbered[operand];
      if (instruction.access >= 0) {
        epilogue.accesses.push_back(kernel.accesses[instruction.access]);
        instruction.access = static_cast<int>(epilogue.accesses.size()) - 1;
        if (is_dot) sums = instruction.access;
      }
      epilogue.body.push_back(std::move(instruction));
    }
    epilogue.loops = kernel.loops;
    epilogue.accesses[sums] = {.map = {0, Dims(kernel.loops.size(), 0)}};
  }

  DType dtype;
  int left;
  int right;
  Kernel epilogue;
  int sums = 0;  // Among the epilogue's accesses.
};

// The loop kernel that follows the tiles.
class Epilogue {
 public:
  Epilogue(const Anatomy& anatomy, int64_t row_bytes, const Target& target,
           std::vector<CodeRequest>& requests)
      : sums_(anatomy.sums),
        starts_(anatomy.epilogue),
        batches_(NestOf(anatomy.epilogue, LoopRole::kParallel)),
        lines_(NestOf(anatomy.epilogue, LoopRole::kRow)),
        rows_(WithSumsStep(lines_, anatomy, row_bytes)),
        columns_(WithSumsStep(NestOf(anatomy.epilogue, LoopRole::kColumn), anatomy,
                              SizeOf(anatomy.dtype))),
        call_(anatomy.epilogue, rows_, columns_, {}, target, requests) {
    if (!lines_.empty()) lines_.pop_back();
  }

  double cycles_per_result() const { return call_.cycles(); }

  PerAccess Starts(absl::Span<const int64_t> buffers, int64_t batch) const {
    PerAccess starts = starts_.Resolve(buffers);
    Advance(batches_, batch, absl::MakeSpan(starts));
    return starts;
  }

  // Rows are evenly spaced only within a line, such as one row of a padded image.
  void Run(const PerAccess& starts, int64_t sums, int64_t row, int64_t end_row, int64_t column,
           int64_t columns) const {
    PerAccess addresses(starts.size());
    while (row < end_row) {
      const int64_t line = lines_.empty() ? 0 : row / rows_.extent;
      const int64_t along = row - line * rows_.extent;
      const int64_t rows = std::min(end_row - row, rows_.extent - along);
      for (size_t a = 0; a < starts.size(); ++a) {
        addresses[a] = starts[a] + along * rows_.steps[a] + column * columns_.steps[a];
      }
      Advance(lines_, line, absl::MakeSpan(addresses));
      addresses[sums_] = sums;
      call_(addresses.data(), rows, columns);
      sums += rows * rows_.steps[sums_];
      row += rows;
    }
  }

 private:
  static Axis WithSumsStep(Nest nest, const Anatomy& anatomy, int64_t step) {
    Axis axis = PopInnermost(nest, anatomy.epilogue.accesses.size());
    axis.steps[anatomy.sums] = step;
    return axis;
  }

  const int sums_;
  const StartAddresses starts_;
  const Nest batches_;
  Nest lines_;
  const Axis rows_;
  const Axis columns_;
  LoopCall call_;
};

class DotLaunch final : public Launch {
 public:
  DotLaunch(const Kernel& kernel, const Anatomy& anatomy, const Target& target, int threads,
            std::vector<CodeRequest>& requests)
      : left_(anatomy.left),
        right_(anatomy.right),
        starts_(kernel),
        batches_(NestOf(kernel, LoopRole::kParallel)),
        lines_(Restrict(NestOf(kernel, LoopRole::kRow), {left_})),
        rows_(Iterations(lines_)),
        line_(PopInnermost(lines_, 1)),
        columns_(Iterations(NestOf(kernel, LoopRole::kColumn))),
        width_(kernel.panel_width),
        row_bytes_(width_ * SizeOf(anatomy.dtype)),
        panels_(CeilDiv(columns_, width_)),
        panel_stride_(kernel.accesses[right_].indexed[0].stride * SizeOf(anatomy.dtype)),
        epilogue_(anatomy, row_bytes_, target, requests) {
    const Nest depth = Restrict(NestOf(kernel, LoopRole::kReduced), {left_, right_});
    CutDepth(depth);
    const TileFamily family{anatomy.dtype, static_cast<int>(row_bytes_ / target.vector_bytes),
                            left_step_ == SizeOf(anatomy.dtype) && panel_step_ == row_bytes_};
    requests.push_back({family.Key(), [family](Code& code) { EmitTiles(family, code); }, &tiles_});
    tile_rows_ = TileRows(target, family.vectors);

    const double per_panel_row = static_cast<double>(Iterations(depth) * family.vectors) / 2 +
                                 epilogue_.cycles_per_result() * static_cast<double>(width_);
    cycles_ = per_panel_row * static_cast<double>(Iterations(batches_) * (rows_ + 4) * panels_);
    CutResult(threads);
  }

  int64_t tasks() const override { return Iterations(batches_) * blocks_ * groups_; }
  double cycles() const override { return cycles_; }

  void Run(int64_t task, absl::Span<const int64_t> buffers) const override {
    const int64_t batch = task / (blocks_ * groups_);
    const int64_t at = task % (blocks_ * groups_);
    const int64_t first_row = (split_rows_ ? at / groups_ : at % blocks_) * block_rows_;
    const int64_t first_panel = (split_rows_ ? at % groups_ : at / blocks_) * group_panels_;
    const int64_t rows = std::min(block_rows_, rows_ - first_row);
    const int64_t end_panel = std::min(first_panel + group_panels_, panels_);

    PerAccess starts = starts_.Resolve(buffers);
    Advance(batches_, batch, absl::MakeSpan(starts));
    const PerAccess epilogue_starts = epilogue_.Starts(buffers, batch);
    std::array<int64_t, kMaxBlockRows> row_addresses;
    LocateRows(starts[left_], first_row, absl::MakeSpan(row_addresses).first(rows));
    const auto weights = [&](const Slab& slab, int64_t panel) {
      return starts[right_] + panel * panel_stride_ + slab.panel_offset;
    };

    const int64_t scratch = ThreadSums();
    TileArgs args{.left_step = left_step_, .panel_step = panel_step_};
    for (const Slab& slab : slabs_) {
      const bool last = &slab == &slabs_.back();
      args.segments = &segments_[slab.first_segment];
      args.segment_count = slab.segment_count;
      args.depth = slab.depth;
      args.resume = &slab - slabs_.data();
      // Spread over all the tiles, so that memory is never idle and never swamped.
      args.prefetch_step = std::min(kCacheLine, CeilDiv(row_bytes_, CeilDiv(rows, tile_rows_)));
      for (int64_t panel = first_panel; panel < end_panel; ++panel) {
        args.panel = weights(slab, panel);
        args.prefetch = panel + 1 < end_panel ? weights(slab, panel + 1)
                        : last ? weights(slabs_[0], end_panel < panels_ ? end_panel : 0)
                               : weights((&slab)[1], first_panel);
        for (int64_t row = 0; row < rows; row += strip_rows_) {
          const int64_t strip = std::min(strip_rows_, rows - row);
          const int64_t kept = slabs_.size() == 1 ? 0 : (panel - first_panel) * rows + row;
          const int64_t sums = scratch + kept * row_bytes_;
          RunTiles(args, &row_addresses[row], strip, sums);
          if (!last) continue;
          epilogue_.Run(epilogue_starts, sums, first_row + row, first_row + row + strip,
                        panel * width_, std::min(width_, columns_ - panel * width_));
        }
      }
    }
  }

 private:
  // Part of the depth: whole segments, or part of one.
  struct Slab {
    size_t first_segment;
    int64_t segment_count;
    int64_t depth;  // Of each segment.
    int64_t panel_offset;
  };

  // The steps of `depth` are the left side's and the right side's.
  void CutDepth(Nest depth) {
    const Axis run = PopInnermost(depth, 2);
    left_step_ = run.steps[0];
    panel_step_ = run.steps[1];
    const int64_t count = Iterations(depth);
    const int64_t piece = CeilDiv(run.extent, CeilDiv(run.extent, kMaxSlabDepth));
    const int64_t together =
        CeilDiv(count, CeilDiv(count, std::max<int64_t>(kMaxSlabDepth / run.extent, 1)));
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

  void CutResult(int threads) {
    const auto worthwhile = static_cast<int64_t>(std::min(cycles_ / kMinCyclesPerTask, 1e9));
    const int64_t wanted =
        CeilDiv(std::clamp<int64_t>(worthwhile, 1, int64_t{threads} * kTasksPerThread),
                Iterations(batches_));
    // Threads divide the larger side between them, and each reads all of the smaller.
    split_rows_ = rows_ >= columns_;
    const int64_t tallest = kMaxBlockRows / tile_rows_ * tile_rows_;
    blocks_ = CeilDiv(rows_, tallest);
    const int64_t blocks_wanted = split_rows_ ? wanted : CeilDiv(wanted, panels_);
    blocks_ = std::max(blocks_, std::min(blocks_wanted, rows_ / (4 * tile_rows_)));
    block_rows_ = RoundUp(CeilDiv(rows_, blocks_), tile_rows_);
    blocks_ = CeilDiv(rows_, block_rows_);

    group_panels_ = CeilDiv(panels_, CeilDiv(wanted, blocks_));
    if (slabs_.size() > 1)
      group_panels_ = std::min(group_panels_, kSumsBytes / (block_rows_ * row_bytes_));
    groups_ = CeilDiv(panels_, group_panels_);
    strip_rows_ = kStripBytes / row_bytes_ / tile_rows_ * tile_rows_;
  }

  void LocateRows(int64_t start, int64_t first, absl::Span<int64_t> addresses) const {
    for (size_t i = 0; i < addresses.size();) {
      const int64_t row = first + static_cast<int64_t>(i);
      int64_t line = start;
      Advance(lines_, row / line_.extent, {&line, 1});
      const int64_t step = line_.steps[0];
      for (int64_t along = row % line_.extent; along < line_.extent && i < addresses.size();
           ++along) {
        addresses[i++] = line + along * step;
      }
    }
  }

  // Leaves `args.prefetch` where the tiles stopped.
  void RunTiles(TileArgs& args, const int64_t* rows, int64_t count, int64_t sums) const {
    const auto run = [&](int64_t first, int64_t height, int64_t tiles) {
      if (height == 0 || tiles == 0) return;
      args.rows = rows + first;
      args.tiles = tiles;
      args.sums = sums + first * row_bytes_;
      tiles_->function<TileFunction>(static_cast<int>(height) - 1)(&args);
      args.prefetch += tiles * args.segment_count * args.depth * args.prefetch_step;
    };
    const int64_t whole = count / tile_rows_;
    run(0, tile_rows_, whole);
    run(whole * tile_rows_, count - whole * tile_rows_, 1);
  }

  const int left_;
  const int right_;
  const StartAddresses starts_;
  const Nest batches_;
  Nest lines_;  // Of the left side's rows; `line_` is the innermost loop.
  const int64_t rows_;
  const Axis line_;
  const int64_t columns_;
  const int64_t width_;
  const int64_t row_bytes_;  // Of a panel, and of the sums.
  const int64_t panels_;
  const int64_t panel_stride_;
  Epilogue epilogue_;
  std::shared_ptr<const MachineCode> tiles_;
  int64_t tile_rows_ = 0;
  double cycles_ = 0;

  std::vector<int64_t> segments_;
  std::vector<Slab> slabs_;
  int64_t left_step_ = 0;
  int64_t panel_step_ = 0;

  bool split_rows_ = false;
  int64_t block_rows_ = 0;
  int64_t blocks_ = 0;
  int64_t group_panels_ = 0;
  int64_t groups_ = 0;
  int64_t strip_rows_ = 0;
};

}  // namespace

std::unique_ptr<Launch> NewDotLaunch(const Kernel& kernel, const Target& target, int threads,
                                     std::vector<CodeRequest>& requests) {
  return std::make_unique<DotLaunch>(kernel, Anatomy(kernel), target, threads, requests);
}

}  // namespace kiln

// Compiled code covers the two innermost loops of a result. This file walks the others, and cuts
// those two into blocks when they alone are too much for a task.
#include <algorithm>
#include <tuple>
#include <utility>

#include "devices/cpu/launch.h"
#include "devices/cpu/loop_call.h"

namespace kiln {
namespace {

// Long enough to dwarf its dispatch, short enough for threads to finish together.
constexpr double kCyclesPerTask = 16384;
// A multiple of every lane count, so that cutting the columns changes no result.
constexpr int64_t kColumnQuantum = 64;

struct Loops {
  Nest outer;
  Axis rows;
  Axis columns;
  bool ordered = false;
};

Loops ArrangeLoops(const Kernel& kernel, LoopOrder order) {
  const PerAccess units = UnitsOf(kernel);
  Nest parallel = NestOf(kernel, LoopRole::kParallel);
  Loops loops{.outer = NestOf(kernel, LoopRole::kOrdered)};
  loops.ordered = !loops.outer.empty();
  loops.columns = PopInnermost(parallel, units.size());

  // In a transposition, each gathered cache line serves the next rows if those run along it.
  for (size_t a = 0; a < units.size() && !kernel.over_windows && order == LoopOrder::kFastest;
       ++a) {
    if (loops.columns.steps[a] == 0 || loops.columns.steps[a] == units[a]) continue;
    const auto along =
        std::ranges::find(parallel, units[a], [&](const Axis& axis) { return axis.steps[a]; });
    if (along != parallel.end()) std::rotate(along, along + 1, parallel.end());
  }
  loops.outer.insert(loops.outer.end(), parallel.begin(), parallel.end());
  loops.rows = PopInnermost(loops.outer, units.size());
  return loops;
}

// The size of the fewest equal blocks, each at most about `most`, that cover `extent`.
int64_t EvenBlock(int64_t extent, double most, int64_t quantum = 1) {
  const auto limit = static_cast<int64_t>(std::clamp(most, 1.0, static_cast<double>(extent)));
  return std::min(extent, RoundUp(CeilDiv(extent, CeilDiv(extent, limit)), quantum));
}

// Windows on neighbouring lines of an image overlap. Gives how many columns keep those lines in the
// nearest cache, or 0 if there are no lines.
int64_t StripOf(const Kernel& kernel, const Loops& loops) {
  constexpr double kStripBytes = 44 << 10;
  constexpr int64_t kQuantum = 32;
  const Nest taps = NestOf(kernel, LoopRole::kReduced);
  if (loops.outer.empty() || taps.size() < 2) return 0;
  const auto column_bytes = static_cast<double>(
      (taps[0].extent + 1) * (loops.rows.extent + taps[1].extent) * UnitsOf(kernel).back());
  return EvenBlock(loops.columns.extent, kStripBytes / column_bytes, kQuantum);
}

class LoopLaunch final : public Stage {
 public:
  LoopLaunch(const Kernel& kernel, Loops loops, const Target& target,
             std::vector<CodeRequest>& requests)
      : starts_(kernel),
        loops_(std::move(loops)),
        call_(kernel, loops_.rows, loops_.columns, NestOf(kernel, LoopRole::kReduced), target,
              requests) {
    const int64_t rows = loops_.rows.extent;
    const int64_t columns = loops_.columns.extent;
    const double results = kCyclesPerTask / call_.cycles();
    if (kernel.over_windows) strip_ = StripOf(kernel, loops_);
    // Windows reuse their weights down the rows, and gathers their cache lines.
    const int64_t wanted_rows =
        std::min<int64_t>(rows, kernel.over_windows || call_.gathers() ? 32 : 1);
    column_block_ = EvenBlock(columns, results / static_cast<double>(wanted_rows), kColumnQuantum);
    row_block_ = EvenBlock(rows, std::max(results / static_cast<double>(column_block_),
                                          static_cast<double>(wanted_rows)));
    if (strip_ > 0) std::tie(row_block_, column_block_) = std::pair(rows, strip_);
    column_blocks_ = CeilDiv(columns, column_block_);
    row_blocks_ = CeilDiv(rows, row_block_);
    blocks_ = Iterations(loops_.outer) * row_blocks_ * column_blocks_;
    blocks_per_task_ =
        EvenBlock(blocks_, results / static_cast<double>(row_block_ * column_block_));
    // As a dot does, so that a thread reads what it wrote there.
    split_columns_ = strip_ > 0 && columns > Iterations(loops_.outer) * rows;
  }

  int64_t tasks() const override { return CeilDiv(blocks_, blocks_per_task_); }
  bool is_ordered() const override { return loops_.ordered; }
  double cycles() const override {
    return call_.cycles() * static_cast<double>(Iterations(loops_.outer) * loops_.rows.extent *
                                                loops_.columns.extent);
  }

  void Run(int64_t task, Buffers buffers) const override {
    const PerAccess starts = starts_.Resolve(buffers);
    if (blocks_ == 1) return call_(starts.data(), loops_.rows.extent, loops_.columns.extent);
    PerAccess addresses = starts;
    const int64_t end = std::min(blocks_, (task + 1) * blocks_per_task_);
    for (int64_t index = task * blocks_per_task_; index < end; ++index) {
      const int64_t block = strip_ > 0 ? DownStrips(index) : index;
      const int64_t column = block % column_blocks_ * column_block_;
      const int64_t row = block / column_blocks_ % row_blocks_ * row_block_;
      Locate(starts, block / column_blocks_ / row_blocks_, row, column, addresses);
      call_(addresses.data(), std::min(row_block_, loops_.rows.extent - row),
            std::min(column_block_, loops_.columns.extent - column));
    }
  }

  void RunPart(Interval results, Buffers buffers) const override {
    const PerAccess starts = starts_.Resolve(buffers);
    PerAccess addresses = starts;
    const int64_t width = loops_.columns.extent;
    for (int64_t at = results.begin; at < results.end;) {
      const int64_t column = at % width;
      const int64_t row = at / width % loops_.rows.extent;
      const int64_t line = width * loops_.rows.extent;
      if (strip_ > 0 && at % line == 0 && results.end - at >= line) {
        RunStrips(starts, {at / line, results.end / line});
        at = results.end / line * line;
        continue;
      }
      const int64_t columns = std::min(width - column, results.end - at);
      const int64_t rows =
          columns < width ? 1 : std::min(loops_.rows.extent - row, (results.end - at) / width);
      Locate(starts, at / width / loops_.rows.extent, row, column, addresses);
      call_(addresses.data(), rows, columns);
      at += rows * columns;
    }
  }

 private:
  // The block to run at `index`, so as to go down one strip for a band of lines and then the next.
  int64_t DownStrips(int64_t index) const {
    constexpr int64_t kBand = 14;
    const int64_t lines = blocks_ / column_blocks_;
    const int64_t band = split_columns_ ? lines : kBand;
    const int64_t first = index / (band * column_blocks_) * band;
    const int64_t height = std::min(band, lines - first);
    const int64_t within = index - first * column_blocks_;
    return (first + within % height) * column_blocks_ + within / height;
  }

  void RunStrips(const PerAccess& starts, Interval lines) const {
    PerAccess addresses = starts;
    for (int64_t column = 0; column < loops_.columns.extent; column += strip_) {
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        Locate(starts, line, 0, column, addresses);
        call_(addresses.data(), loops_.rows.extent,
              std::min(strip_, loops_.columns.extent - column));
      }
    }
  }

  void Locate(const PerAccess& starts, int64_t outer, int64_t row, int64_t column,
              PerAccess& addresses) const {
    for (size_t a = 0; a < starts.size(); ++a) {
      addresses[a] = starts[a] + row * loops_.rows.steps[a] + column * loops_.columns.steps[a];
    }
    Advance(loops_.outer, outer, absl::MakeSpan(addresses));
  }

  const StartAddresses starts_;
  const Loops loops_;
  LoopCall call_;
  int64_t strip_ = 0;
  bool split_columns_ = false;
  int64_t row_block_;
  int64_t column_block_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  int64_t blocks_;
  int64_t blocks_per_task_;
};

}  // namespace

std::unique_ptr<Stage> NewLoopLaunch(const Kernel& kernel, LoopOrder order, LaunchContext context) {
  return std::make_unique<LoopLaunch>(kernel, ArrangeLoops(kernel, order), context.target,
                                      context.requests);
}

}  // namespace kiln

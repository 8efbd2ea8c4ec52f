// Compiled code covers the two innermost loops of a result. This file walks the others, and cuts
// those two into blocks when they alone are too much for a task.
#include <algorithm>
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
    // Windows reuse their weights down the rows, and gathers their cache lines.
    const int64_t wanted_rows =
        std::min<int64_t>(rows, kernel.over_windows || call_.gathers() ? 32 : 1);
    column_block_ = EvenBlock(columns, results / static_cast<double>(wanted_rows), kColumnQuantum);
    row_block_ = EvenBlock(rows, std::max(results / static_cast<double>(column_block_),
                                          static_cast<double>(wanted_rows)));
    column_blocks_ = CeilDiv(columns, column_block_);
    row_blocks_ = CeilDiv(rows, row_block_);
    blocks_ = Iterations(loops_.outer) * row_blocks_ * column_blocks_;
    blocks_per_task_ =
        EvenBlock(blocks_, results / static_cast<double>(row_block_ * column_block_));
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
    for (int64_t block = task * blocks_per_task_; block < end; ++block) {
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
      const int64_t columns = std::min(width - column, results.end - at);
      const int64_t rows =
          columns < width ? 1 : std::min(loops_.rows.extent - row, (results.end - at) / width);
      Locate(starts, at / width / loops_.rows.extent, row, column, addresses);
      call_(addresses.data(), rows, columns);
      at += rows * columns;
    }
  }

 private:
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

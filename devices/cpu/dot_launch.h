#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "devices/cpu/epilogue.h"
#include "devices/cpu/launch.h"
#include "devices/cpu/tiles.h"

namespace kiln {

// A kernel that has a packed dot.
class DotLaunch final : public Stage {
 public:
  DotLaunch(const Kernel& kernel, LaunchContext context)
      : DotLaunch(kernel, Anatomy(kernel), context) {}

  int64_t tasks() const override { return Iterations(batches_) * blocks_ * groups_; }
  double cycles() const override { return cycles_; }
  void Run(int64_t task, Buffers buffers) const override { Run(task, buffers, {}); }
  std::unique_ptr<Launch> InTurns(bool odd) const override;
  void RunPart(Interval results, Buffers buffers) const override;

  // Computes any rectangle of one batch.
  void RunRectangle(int64_t batch, Interval rows, Interval panels, Buffers buffers) const;

 private:
  // Where one access has each row.
  class RowWalk {
   public:
    RowWalk(const Kernel& kernel, int access);
    void Locate(const PerAccess& starts, Interval rows, int64_t* addresses) const;

   private:
    int access_;
    Nest lines_;
    Axis line_;  // The innermost loop.
  };

  // Part of the depth: whole segments, or part of one.
  struct Slab {
    size_t first_segment;
    int64_t segment_count;
    int64_t depth;  // Of each segment.
    int64_t panel_offset;
  };

  // How a block goes through its panels.
  struct Sweep {
    bool backward = false;
    bool prefetches = true;
  };

  struct Block;
  class Turn;

  DotLaunch(const Kernel& kernel, const Anatomy& anatomy, LaunchContext context);
  void CutDepth(Nest depth);
  void CutResult(int threads);
  int64_t MostPanels(int64_t rows) const;
  void Run(int64_t task, Buffers buffers, Sweep sweep) const;
  void RunBlock(int64_t batch, Interval rows, Interval panels, Buffers buffers, Sweep sweep) const;
  void FinishPanel(TileArgs args, const Block& block, int64_t panel) const;

  const int threads_;
  const int64_t cache_bytes_;
  const int right_;
  const StartAddresses starts_;
  const Nest batches_;
  const int64_t rows_;
  const int64_t columns_;
  const int64_t width_;
  const int64_t row_bytes_;  // Of a panel, and of the sums.
  const int64_t panels_;
  const int64_t panel_stride_;
  const double cycles_;
  const RowWalk left_rows_;

  std::vector<int64_t> segments_;
  std::vector<Slab> slabs_;
  int64_t left_step_ = 0;
  int64_t panel_step_ = 0;
  std::optional<Tiles> tiles_;

  const std::optional<PlainEpilogue> plain_;
  std::optional<RowWalk> result_rows_;
  std::optional<RowWalk> residual_rows_;
  std::optional<Epilogue> epilogue_;  // For the panels that `plain_` does not serve.

  bool split_rows_ = false;
  int64_t block_rows_ = 0;
  int64_t blocks_ = 0;
  int64_t group_panels_ = 0;
  int64_t groups_ = 0;
};

}  // namespace kiln

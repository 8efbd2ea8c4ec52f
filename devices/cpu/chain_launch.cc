// A task is one block of a chain. Each inner buffer has a slot in the thread's scratch, and is
// given the address that puts the block's part of it there. So the stages need not know of the
// chain.
#include <algorithm>

#include "absl/container/fixed_array.h"
#include "absl/time/clock.h"
#include "base/memory.h"
#include "devices/cpu/launch.h"
#include "devices/cpu/scratch.h"

namespace kiln {
namespace {

class ChainLaunch final : public Launch {
 public:
  ChainLaunch(const Graph& graph, const Chain& chain, LaunchContext context)
      : buffers_(chain.inner), blocks_(chain.blocks) {
    for (Kernel kernel : chain.stages) {
      for (Access& access : kernel.accesses) access.buffer = Renumber(access.buffer);
      stages_.push_back(NewStage(kernel, LoopOrder::kAsGiven, context));
      cycles_ += stages_.back()->cycles();
    }
    for (size_t i = 0; i < chain.inner.size(); ++i) {
      const int size = SizeOf(graph[chain.inner[i]].type.dtype);
      int64_t most = 0;
      for (const Chain::Block& block : blocks_) most = std::max(most, block.held[i].size() * size);
      slots_.push_back({scratch_bytes_, size});
      scratch_bytes_ += RoundUp(most, kBufferAlignment) + kBufferAlignment;
    }
  }

  int64_t tasks() const override { return std::ssize(blocks_); }
  double cycles() const override { return cycles_; }

  void Run(int64_t task, Buffers buffers) const override { RunTimed(task, buffers, {}); }

  void RunTimed(int64_t task, Buffers buffers, absl::Span<absl::Duration> times) const override {
    const Chain::Block& block = blocks_[task];
    const int64_t scratch = ThreadScratch(ScratchUse::kChain, scratch_bytes_);
    absl::FixedArray<int64_t, 128> own(buffers_.size());
    for (size_t i = 0; i < slots_.size(); ++i) {
      // Rounded down, so that what was aligned in the whole buffer still is.
      const int64_t skipped = (block.held[i].begin * slots_[i].element_bytes) & -kBufferAlignment;
      own[i] = scratch + slots_[i].offset - skipped;
    }
    for (size_t i = slots_.size(); i < own.size(); ++i) own[i] = buffers[buffers_[i]];
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (block.results[i].size() <= 0) continue;
      const absl::Time start = times.empty() ? absl::Time() : absl::Now();
      stages_[i]->RunPart(block.results[i], own);
      if (!times.empty()) times[i] = absl::Now() - start;
    }
  }

 private:
  struct Slot {
    int64_t offset;
    int element_bytes;
  };

  NodeId Renumber(NodeId buffer) {
    if (buffer < 0) return buffer;
    const auto number = static_cast<NodeId>(std::ranges::find(buffers_, buffer) - buffers_.begin());
    if (number == buffers_.size()) buffers_.push_back(buffer);
    return number;
  }

  std::vector<NodeId> buffers_;  // The stages know them by position here. Inner ones come first.
  const std::vector<Chain::Block> blocks_;
  std::vector<std::unique_ptr<Stage>> stages_;
  std::vector<Slot> slots_;
  int64_t scratch_bytes_ = 0;
  double cycles_ = 0;
};

}  // namespace

std::unique_ptr<Launch> NewChainLaunch(const Graph& graph, const Chain& chain,
                                       LaunchContext context) {
  return std::make_unique<ChainLaunch>(graph, chain, context);
}

}  // namespace kiln

#include "devices/cpu/peak_rates.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "absl/time/clock.h"
#include "base/status.h"

namespace kiln {
namespace {

constexpr int kSums = 12;  // Enough to hide any latency, and few enough for 16 registers.
constexpr int kTasksPerThread = 16;
constexpr int64_t kStepsPerTask = 30'000;
constexpr int64_t kMemoryBytes = int64_t{256} << 20;  // Beyond a core's share of any cache.
constexpr absl::Duration kTimeForEach = absl::Milliseconds(150);

// Both kernels read the kSums vectors at `data`, and leave a vector there.
using ProbeFunction = void(std::byte* data, int64_t steps);

void EmitProbe(Code& code, absl::string_view name, bool reads) {
  const int lanes = code.target().Lanes(DType::kF32);
  const int bytes = code.target().vector_bytes;
  code.Function(name, 2, [&](absl::Span<const Expr> args) {
    const auto load = [&](Expr address, int i) {
      return code.Load(DType::kF32, lanes, address + i * bytes);
    };
    std::vector<Local> sums;
    sums.reserve(kSums);
    for (int i = 0; i < kSums; ++i) sums.emplace_back(load(args[0], i));
    const Expr factor = load(args[0], 0);
    code.Repeat(args[1], [&](Expr step) {
      const Expr address = args[0] + step * (kSums * bytes);
      for (int i = 0; i < kSums; ++i) {
        sums[i].Set(Fma(factor, reads ? load(address, i) : factor, *sums[i]));
      }
    });
    Expr total = factor;
    for (const Local& sum : sums) total = total + *sum;
    code.Store(total, args[0]);
  });
}

// Other work on the machine only ever adds time, so the best try counts.
double BestRate(double amount, absl::FunctionRef<void()> work) {
  absl::Duration best = absl::InfiniteDuration();
  const absl::Time deadline = absl::Now() + kTimeForEach;
  for (absl::Time start = absl::Now(); best == absl::InfiniteDuration() || start < deadline;
       start = absl::Now()) {
    work();
    best = std::min(best, absl::Now() - start);
  }
  return amount / absl::ToDoubleSeconds(best);
}

}  // namespace

absl::StatusOr<PeakRates> MeasurePeakRates(KernelCache& kernels, WorkerPool& workers) {
  std::shared_ptr<const MachineCode> probes;
  const auto emit = [](Code& code) {
    EmitProbe(code, "peak_multiply_add", /*reads=*/false);
    EmitProbe(code, "peak_read", /*reads=*/true);
  };
  KILN_RETURN_IF_ERROR(kernels.Resolve({{"peak rates", emit, &probes}}, workers).status());

  const int64_t tasks = int64_t{kTasksPerThread} * workers.threads();
  const int64_t step_bytes = int64_t{kSums} * kernels.target().vector_bytes;
  const int64_t reads = kMemoryBytes / tasks / step_bytes;
  const int64_t share = reads * step_bytes;
  KILN_ASSIGN_OR_RETURN(Tensor memory, Tensor::Allocate({DType::kU8, {tasks * share}}));
  std::byte* data = memory.mutable_data();
  workers.ParallelFor(tasks, [&](int64_t task) { std::memset(data + task * share, 0, share); });

  const auto rate = [&](int probe, int64_t steps, int64_t each_step) {
    return BestRate(static_cast<double>(tasks * steps * each_step), [&] {
      workers.ParallelFor(tasks, [&](int64_t task) {
        probes->function<ProbeFunction>(probe)(data + task * share, steps);
      });
    });
  };
  return PeakRates{
      .flops = rate(0, kStepsPerTask, int64_t{2} * kSums * kernels.target().Lanes(DType::kF32)),
      .bytes = rate(1, reads, step_bytes)};
}

}  // namespace kiln

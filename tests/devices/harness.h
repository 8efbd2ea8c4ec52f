// Runs IR on the JIT, for each instruction set that this machine has and for a GPU.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "devices/cpu/cpu_device.h"
#include "devices/cuda/gpu_device.h"

namespace kiln {

std::unique_ptr<Device> NewTestCpu(const CpuOptions& options = {}, int threads = 2);
// The emulator's, in a program that links it.
std::unique_ptr<Device> NewTestGpu(const GpuOptions& options = {.tf32 = false});

// The results are on the host.
absl::StatusOr<std::vector<Tensor>> RunOn(Device& device, const Graph& graph,
                                          absl::Span<const Tensor> args);

// A CPU runs it twice: with its buffers against a guard page at their end, and at their start.
testing::AssertionResult AgreesWithInterpreter(Device& device, const Graph& graph,
                                               absl::Span<const Tensor> args, double tolerance);

// Its parameter caps the instruction set, or is "gpu".
class EachIsa : public testing::TestWithParam<std::string> {
 protected:
  const std::unique_ptr<Device> device_ =
      GetParam() == "gpu" ? NewTestGpu() : NewTestCpu({.isa = GetParam()});
};

inline std::vector<std::string> Isas() {
#ifdef __aarch64__
  return {"neondot"};
#else
  return {"sse2", "avx2", "avx512vnni"};
#endif
}

#define KILN_FOR_EACH_ISA(suite)                                  \
  INSTANTIATE_TEST_SUITE_P(Isa, suite, testing::ValuesIn(Isas()), \
                           [](const auto& info) { return info.param; })

#define KILN_FOR_EACH_DEVICE(suite)                            \
  KILN_FOR_EACH_ISA(suite);                                    \
  INSTANTIATE_TEST_SUITE_P(Gpu, suite, testing::Values("gpu"), \
                           [](const auto& info) { return info.param; })

}  // namespace kiln

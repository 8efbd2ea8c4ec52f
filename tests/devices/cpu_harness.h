// Runs IR on the JIT, for each instruction set that this machine has.
#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "devices/cpu/cpu_device.h"

namespace kiln {

std::unique_ptr<Device> NewTestCpu(const CpuOptions& options = {}, int threads = 2);

absl::StatusOr<std::vector<Tensor>> RunOn(Device& device, const Graph& graph,
                                          absl::Span<const Tensor> args);

testing::AssertionResult AgreesWithInterpreter(Device& device, const Graph& graph,
                                               absl::Span<const Tensor> args, double tolerance);

// Its parameter caps the instruction set.
class EachIsa : public testing::TestWithParam<std::string> {
 protected:
  const std::unique_ptr<Device> device_ = NewTestCpu({.isa = GetParam()});
};

#define KILN_FOR_EACH_ISA(suite)                                          \
  INSTANTIATE_TEST_SUITE_P(Isa, suite, testing::Values("avx2", "avx512"), \
                           [](const auto& info) { return info.param; })

}  // namespace kiln

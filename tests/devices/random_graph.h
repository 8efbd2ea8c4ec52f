#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/graph.h"

namespace kiln {

struct RandomCase {
  Graph graph;
  std::vector<Tensor> args;
};

// A random graph over every structural primitive, with odd and empty shapes. Its floats stay small
// integers, so every order of summation gives the same bits and results must be equal exactly.
RandomCase MakeRandomCase(uint32_t seed);

// KILN_TEST_SEEDS asks for a longer search.
uint32_t SeedCount(uint32_t usual);

}  // namespace kiln

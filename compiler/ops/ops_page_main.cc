// Prints docs/ops.md.
#include <iostream>

#include "compiler/ops/ops_page.h"

int main() { return std::cout << kiln::OpsPage() << std::flush ? 0 : 1; }

#pragma once

#include <string>

namespace kiln {

// The text of docs/ops.md: a table per op family, made from the ops' own rows.
std::string OpsPage();

}  // namespace kiln

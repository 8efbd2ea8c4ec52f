#pragma once

#include <string>

namespace kiln {

// 128 random bits, in hexadecimal. Nobody can guess one, and one from before a restart names
// nothing.
std::string NewHandle();

}  // namespace kiln

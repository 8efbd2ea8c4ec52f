#pragma once

#include <memory>

#include "devices/device.h"

namespace kiln {

// A CPU device that runs the unoptimised IR through the reference interpreter.
std::unique_ptr<Device> NewInterpreterDevice();

}  // namespace kiln

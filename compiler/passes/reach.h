// Which elements a part of a kernel touches. The kernel neither scans nor scatters.
#pragma once

#include <cstdint>

#include "compiler/passes/schedule.h"

namespace kiln {

int64_t CountResults(const Kernel& kernel);

// The smallest interval that holds both.
Interval Hull(Interval a, Interval b);

// Bounds the positions that `access` visits while the kernel computes `results`.
Interval Reach(const Kernel& kernel, int access, Interval results);

// The results that the kernel stores within `positions`; for a dot, their whole rows.
Interval ResultsIn(const Kernel& kernel, Interval positions);

// The access of a packed dot's right side, or -1.
int PanelsOf(const Kernel& kernel);

// Whether it has a packed dot of bytes. Its last reduced loop is then over one quad.
bool IsOnBytes(const Kernel& kernel);

}  // namespace kiln

// XLA's and Shardy's texts for how a tensor lies on devices.
#pragma once

#include <optional>
#include <string>

#include "compiler/import/stablehlo/module.h"

namespace kiln::hlo {

// A serialized OpSharding. There is none if the text leaves the choice open.
std::optional<std::string> ReadSharding(Source& source, absl::string_view text,
                                        const Attributes& meshes);

}  // namespace kiln::hlo

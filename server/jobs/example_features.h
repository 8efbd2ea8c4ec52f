#pragma once

#include <memory>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "formats/rows/rows.h"
#include "server/engine/program.h"

namespace kiln {

// `fields` are the feeds of `spec`. Marks those that the graph parses as tf.Examples, in a function
// or not, and lists the features that it takes from each.
absl::Status FindExampleFeatures(std::shared_ptr<const OpGraph> graph, const ProgramSpec& spec,
                                 absl::Span<Field> fields);

}  // namespace kiln

#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace kiln {

struct BatchOptions {
  bool enabled = false;
  int64_t max_rows = 256;
  // The longest that a request waits for others while a core is free.
  absl::Duration patience = absl::Milliseconds(2);
  std::vector<int64_t> sizes;  // Ascending. Batches are padded to these, if there are any.
};

// How every model is served. The defaults are TensorFlow Serving's, where it has the option.
struct ServingOptions {
  std::set<std::string> tags = {"serve"};
  bool warm_up = true;
  bool check_method_names = false;
  bool tensor_content = false;  // Answer Predict with bytes, in place of typed lists.
  BatchOptions batching;

  absl::Duration poll = absl::Seconds(1);  // For versions. Zero: look once.
  // A version is loaded once its files have been left alone for this long.
  absl::Duration settle = absl::Milliseconds(500);
  int retries = 5;  // Of a version that fails and does not change. Negative: no end of them.
  absl::Duration retry_interval = absl::Minutes(1);
  bool labels_may_wait = false;  // For versions that are not available.

  std::string config_file;     // Takes the place of any other list of models.
  absl::Duration config_poll;  // Zero: read it once.
};

}  // namespace kiln

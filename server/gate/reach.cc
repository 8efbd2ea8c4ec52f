#include "server/gate/reach.h"

#include "base/status.h"

namespace kiln {

absl::Status CheckOutOfReach(const Engine& engine, absl::string_view what,
                             const std::string& path) {
  if (!engine.files().Resolve(path, FileAccess::kWrite).ok()) return absl::OkStatus();
  return Invalid(
      "%s %s is under a folder given to --allow-files, where any client could read or overwrite "
      "it: "
      "choose a place outside those",
      what, path);
}

}  // namespace kiln

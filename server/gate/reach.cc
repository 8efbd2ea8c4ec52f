#include "server/gate/reach.h"

#include "base/status.h"

namespace kiln {

absl::Status CheckOutOfReach(const Engine& engine, absl::string_view what,
                             const std::string& path) {
  if (!engine.files().MayWriteIn(path)) return absl::OkStatus();
  return Invalid(
      "%s %s is under a folder given to --allow-files, or holds one, so any client could read or "
      "overwrite it: choose a place apart from those",
      what, path);
}

}  // namespace kiln

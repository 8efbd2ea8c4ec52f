#include "base/descriptor.h"

#include <sys/resource.h>

namespace kiln {

bool FileDescriptor::Fill(absl::string_view bytes) const {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes.size() > limit.rlim_cur) {
    return false;
  }
  while (!bytes.empty()) {
    const ssize_t written = write(number_, bytes.data(), bytes.size());
    if (written <= 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace kiln

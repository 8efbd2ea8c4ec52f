#include "server/rpc/handle.h"

#include <unistd.h>

#include "absl/strings/escaping.h"
#include "base/status.h"

namespace kiln {

std::string NewHandle() {
  char bytes[16];
  KILN_CHECK(getentropy(bytes, sizeof(bytes)) == 0);
  return absl::BytesToHexString({bytes, sizeof(bytes)});
}

}  // namespace kiln

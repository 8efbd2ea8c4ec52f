#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "cli/commands.h"
#include "client/client.h"

namespace kiln {

absl::Status HealthCommand(const HealthFlags& flags) {
  const absl::Duration timeout = absl::Seconds(flags.timeout_seconds);
  client::ClientOptions options = flags.client;
  options.connect_timeout = timeout;
  const client::Client client(flags.server, options);
  KILN_RETURN_IF_ERROR(client.CheckHealth(timeout));
  absl::PrintF("%s is serving\n", flags.server);
  return absl::OkStatus();
}

}  // namespace kiln

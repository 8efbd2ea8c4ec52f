// The flags of every command that can talk to a daemon.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <string>

#include "base/text_file.h"
#include "client/client.h"

namespace kiln {

// `options` must outlive the parse. A token is never a flag's value, which any user could see.
inline void AddClientFlags(CLI::App& command, CLI::Option* server, client::ClientOptions& options) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets any.
  if (const char* token = std::getenv("KILN_TOKEN")) options.token = token;
  const auto add_file = [&](const char* flag, std::string& content, const char* help) {
    const auto read = [flag, &content, &options](const std::string& path) {
      const absl::StatusOr<std::string> text = ReadTextFile(path);
      if (!text.ok()) throw CLI::ValidationError(flag, std::string(text.status().message()));
      content = *text;
      options.tls.enabled |= &content != &options.token;
    };
    return command.add_option_function<std::string>(flag, read, help)
        ->type_name("FILE")
        ->needs(server);
  };
  add_file("--token-file", options.token, "Send the token in this file [$KILN_TOKEN]");
  command.add_flag("--tls", options.tls.enabled, "Use TLS, which the next three imply")
      ->needs(server);
  add_file("--tls-ca", options.tls.ca, "Trust this authority, in place of the system's");
  CLI::Option* certificate =
      add_file("--tls-cert", options.tls.certificate, "Show this certificate");
  certificate->needs(add_file("--tls-key", options.tls.key, "Its private key")->needs(certificate));
}

}  // namespace kiln

#include "server/rpc/daemon_flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/limits.h"
#include "base/status.h"
#include "base/text_file.h"
#include "server/engine/engine_flags.h"
#include "server/gate/log.h"
#include "server/rpc/serving_flags.h"

namespace kiln {
namespace {

// The longer is under the 30 s that Kubernetes waits before it kills.
constexpr double kGraphsGraceSeconds = 1.5;
constexpr double kModelsGraceSeconds = 25;

std::string Environment(const char* variable, const char* otherwise) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  return value != nullptr ? value : otherwise;
}

// The flags that a name stands for. Those of the command line follow, and so win.
std::vector<std::string> ImpliedFlags(const std::string& name,
                                      const std::vector<std::string>& arguments) {
  if (name == kServingName) return {"--port=8500"};
  const auto is_listen = [](const std::string& word) { return word.starts_with("--listen"); };
  if (name != kEntryPointName || std::ranges::any_of(arguments, is_listen)) return {};
  const std::string model = Environment("MODEL_NAME", "model");
  return {
      "--port=8500", "--rest_api_port=8501", "--model_name=" + model,
      absl::StrCat("--model_base_path=", Environment("MODEL_BASE_PATH", "/models"), "/", model)};
}

// TensorFlow Serving's flags have underscores. One of ours that is misspelt could leave the daemon
// open.
bool MayBeOurs(const std::string& word) {
  const std::string flag = word.substr(0, word.find('='));
  const auto mentions = [&](const char* part) { return absl::StrContains(flag, part); };
  return flag.starts_with('-') &&
         (!mentions("_") || mentions("token") || mentions("tls") || mentions("ssl"));
}

void AddPortFlags(CLI::App& app, DaemonOptions& options) {
  const auto add = [&](const char* flag, std::string& address, const char* help) {
    return app.add_option(flag, address, help)->type_name("ADDRESS")->capture_default_str();
  };
  add("--listen", options.listen, "Serve gRPC on HOST:PORT, a loopback PORT or unix:PATH");
  add("--http", options.http, "Serve REST, metrics, probes and the status page");
  add("--metrics", options.metrics, "Serve only metrics and probes");
  add("--health", options.health, "Serve only gRPC's health service, with no TLS")
      ->envname("KILN_HEALTH_ADDRESS");
  app.add_flag("--compress", options.compress, "Send responses with gzip, for a slow network");
}

struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string client_ca;
};

void AddAccessFlags(CLI::App& app, DaemonOptions& options, TlsFiles& tls) {
  CLI::App& group = *app.add_option_group("Access");
  const auto add = [&](const char* flag, std::string& path, const char* help) {
    return group.add_option(flag, path, help)
        ->type_name("FILE")
        ->check(CLI::ExistingFile.description(""));
  };
  add("--tokens", options.tokens, "Ask for these bearer tokens: a line \"ROLE TOKEN\" for each");
  CLI::Option* certificate = add("--tls-cert", tls.certificate, "Use TLS, with this certificate");
  certificate->needs(add("--tls-key", tls.key, "Its private key")->needs(certificate));
  add("--tls-client-ca", tls.client_ca, "Ask for a client certificate that this authority signed")
      ->needs(certificate);
  group.add_flag("--insecure", options.insecure,
                 "Take graphs and jobs beyond loopback, with no authentication");
  group
      .add_option("--allow-models", options.allow_models,
                  "Let clients load the models under this folder, and only read them")
      ->type_name("DIR")
      ->allow_extra_args(false);
}

absl::Status ReadTls(const TlsFiles& files, DaemonOptions& options) {
  if (files.key.empty()) return absl::OkStatus();
  Tls tls;
  KILN_ASSIGN_OR_RETURN(tls.certificate, ReadTextFile(files.certificate));
  KILN_ASSIGN_OR_RETURN(tls.key, ReadTextFile(files.key));
  if (!files.client_ca.empty()) {
    KILN_ASSIGN_OR_RETURN(tls.client_ca, ReadTextFile(files.client_ca));
    if (tls.client_ca.empty()) return Invalid("%s is empty", files.client_ca);
  }
  options.grpc_tls = options.http_tls = tls;
  return Validate(tls);
}

void AddLimitFlags(CLI::App& app) {
  CLI::App& group = *app.add_option_group("Limits");
  for (const LimitInfo& info : AllLimits()) {
    CLI::Option* flag = group.add_option_function<int64_t>(
        info.flag, [&info](int64_t value) { SetLimit(info.limit, value); }, info.what);
    if (std::string(info.flag).ends_with("-bytes")) {
      flag->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""));
    }
    flag->type_name("N")
        ->check(CLI::Range(int64_t{1}, info.most).description(""))
        ->default_str(absl::StrCat(LimitOf(info.limit)));
  }
}

}  // namespace

absl::StatusOr<DaemonFlags> ParseDaemonFlags(const std::string& name,
                                             std::vector<std::string> arguments) {
  DaemonFlags flags;
  DaemonOptions& options = flags.daemon;
  CLI::App app("Runs TensorFlow graphs and serves models.", name);
  app.set_version_flag("--version", "kilnd " KILN_VERSION);
  AddPortFlags(app, options);
  app.add_option("--state-dir", options.state_dir, "Run batch jobs, and keep their progress here")
      ->type_name("DIR");
  app.add_flag("--private", flags.is_private,
               "Stop at the end of standard input, and remove the socket's folder if it is empty");
  std::optional<double> grace_seconds;
  app.add_option("--drain-seconds", grace_seconds,
                 "Let work go on for so long after SIGTERM [25 with models, else 1.5]")
      ->type_name("S")
      ->check(CLI::Range(0.0, 86400.0).description(""));
  std::optional<double> slow_ms;
  app.add_option("--slow-ms", slow_ms, "Log the requests that take so long [1000]")
      ->type_name("MS");
  std::string log_format = "text";
  app.add_option("--log-format", log_format, "How to write the log [text]")
      ->check(CLI::IsMember({"text", "json"}));
  TlsFiles tls;
  AddAccessFlags(app, options, tls);
  AddLimitFlags(app);
  AddEngineFlags(app, flags.engine);
  ServingFlags serving(app, options);

  // Deployments pass the flags of many releases, and TensorFlow Serving starts whatever they are.
  const std::vector<std::string> implied = ImpliedFlags(name, arguments);
  app.allow_extras(!implied.empty());
  arguments.insert(arguments.begin(), implied.begin(), implied.end());
  // It also takes "--flag=" for an empty value, where CLI11 would take the next word.
  std::erase_if(arguments, [&](const std::string& word) {
    return word.starts_with("--") && word.find('_') < word.size() &&
           word.find('=') + 1 == word.size();
  });
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    flags.exit_status = app.exit(error) == 0 ? 0 : 2;  // As `kiln` ends.
    return flags;
  }

  SetLogFormat(log_format == "json" ? LogFormat::kJson : LogFormat::kText);
  for (const std::string& word : app.remaining(/*recurse=*/true)) {
    if (MayBeOurs(word)) return Invalid("%s is not a flag: see --help", word);
    Log(Severity::kWarning, "this flag is not known, and is ignored", {{"flag", word}});
  }
  options.graphs = {};  // These two follow the limits, which have just been set.
  flags.engine.limits = {};
  KILN_RETURN_IF_ERROR(ReadTls(tls, options));
  KILN_RETURN_IF_ERROR(serving.Apply());
  for (const char* flag :
       {"--tls-key", "--tls-client-ca", "--ssl_config_file", "--model_config_file",
        "--batching_parameters_file", "--monitoring_config_file"}) {
    for (const std::string& path : app.get_option(flag)->results())
      flags.secret_files.push_back(path);
  }
  const bool has_models =
      options.models.has_model_config_list() || !options.serving.config_file.empty();
  if (!has_models && !implied.empty()) {
    return Invalid("expected --model_base_path or --model_config_file");
  }
  flags.grace =
      absl::Seconds(grace_seconds.value_or(has_models ? kModelsGraceSeconds : kGraphsGraceSeconds));
  if (slow_ms || !flags.is_private) options.slow = absl::Milliseconds(slow_ms.value_or(1000));
  return flags;
}

}  // namespace kiln

#include "server/rpc/serving_flags.h"

#include <CLI/CLI.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "server/gate/log.h"
#include "server/serving/config.h"

namespace kiln {
namespace {

// They tune TensorFlow's runtime or its thread pools, or turn on what is always on here.
constexpr const char* kIgnored[] = {
    "--enable_grpc_healthcheck_service",
    "--enable_per_model_batching_parameters",
    "--enable_profiler",
    "--flush_filesystem_caches",
    "--grpc_max_threads",
    "--mixed_precision",
    "--num_load_threads",
    "--num_request_iterations_for_warmup",
    "--num_tflite_interpreters_per_pool",
    "--num_tflite_pools",
    "--num_unload_threads",
    "--per_process_gpu_memory_fraction",
    "--platform_config_file",
    "--prefer_tflite_model",
    "--remove_unused_fields_from_bundle_metagraph",
    "--rest_api_num_threads",
    "--skip_initialize_tpu",
    "--tensorflow_inter_op_parallelism",
    "--tensorflow_intra_op_parallelism",
    "--tensorflow_session_config_file",
    "--tensorflow_session_parallelism",
    "--thread_pool_factory_config_file",
    "--xla_cpu_compilation_enabled",
    "--xla_gpu_compilation_enabled",
};

void AddTime(CLI::App& group, const char* flag, absl::Duration unit, absl::Duration& time,
             const char* help) {
  group
      .add_option_function<int64_t>(
          flag, [&time, unit](int64_t count) { time = count * unit; }, help)
      ->default_str(absl::StrCat(time / unit));
}

}  // namespace

ServingFlags::ServingFlags(CLI::App& app, DaemonOptions& options) : app_(app), options_(options) {
  ServingOptions& serving = options.serving;
  CLI::App& group = *app.add_option_group("TensorFlow Serving");
  group.option_defaults()->take_last()->always_capture_default();
  const CLI::Validator port = CLI::Range(0, 65535).description("");
  group.add_option("--port", port_, "Serve gRPC on every interface")->check(port);
  group.add_option("--rest_api_port", rest_port_, "Serve HTTP on every interface")->check(port);
  group.add_option("--grpc_socket_path", options.socket, "Serve gRPC on this socket too");
  group.add_option("--grpc_channel_arguments", channel_arguments_,
                   "gRPC's settings: KEY=VALUE,...");
  group.add_option("--ssl_config_file", ssl_file_, "TLS for gRPC alone");
  AddTime(group, "--rest_api_timeout_in_ms", absl::Milliseconds(1), options.routes.timeout,
          "The deadline of a REST request");
  group.add_flag("--rest_api_enable_cors_support", options.routes.cors,
                 "Let any web page call REST");
  group.add_option("--monitoring_config_file", monitoring_file_, "May give metrics another path");

  group.add_option("--model_name", model_name_, "The name to serve a model by");
  group.add_option("--model_base_path", base_path_, "The folder of its numbered versions");
  group.add_option("--model_config_file", serving.config_file, "A list of models, in their place");
  AddTime(group, "--model_config_file_poll_wait_seconds", absl::Seconds(1), serving.config_poll,
          "Read that again so often");
  AddTime(group, "--file_system_poll_wait_seconds", absl::Seconds(1), serving.poll,
          "Look for new versions so often");
  group.add_option("--max_num_load_retries", serving.retries, "Of a version that fails to load");
  AddTime(group, "--load_retry_interval_micros", absl::Microseconds(1), serving.retry_interval,
          "The pause before each");
  group.add_flag("--allow_version_labels_for_unavailable_models", serving.labels_may_wait,
                 "Let a label name a version that is not loaded");
  group.add_option("--saved_model_tags", tags_, "The tags of the graph to serve");
  group.add_flag("--enable_model_warmup", serving.warm_up,
                 "Replay a version's warm-up file [true]");
  group.add_flag("--enable_signature_method_name_check", serving.check_method_names,
                 "Refuse a signature that is meant for another method");
  group.add_flag("--enable_serialization_as_tensor_content", serving.tensor_content,
                 "Answer Predict with bytes, in place of typed lists");
  group.add_flag("--enable_batching", serving.batching.enabled, "Merge requests that wait");
  group.add_option("--batching_parameters_file", batching_file_,
                   "Batch sizes, and how long to wait");

  group.add_flag("--use_alts_credentials", alts_)->group("");
  for (const char* flag : kIgnored) group.add_option(flag)->expected(0, 1)->group("");
}

absl::Status ServingFlags::Apply() {
  for (const char* flag : kIgnored) {
    if (app_.count(flag) > 0)
      Log(Severity::kWarning, "this flag has no meaning here", {{"flag", flag}});
  }
  if (alts_)
    return absl::UnimplementedError("ALTS is not supported: use --tls-client-ca or --tokens");
  ApplyPorts();
  options_.grpc_arguments = absl::StrSplit(channel_arguments_, ',', absl::SkipEmpty());
  options_.serving.tags = absl::StrSplit(tags_, ',', absl::SkipEmpty());
  if (!base_path_.empty()) options_.models = OneModel(model_name_, base_path_);
  return ApplyFiles();
}

void ServingFlags::ApplyPorts() {
  const auto everywhere = [](int port) { return port > 0 ? absl::StrCat("0.0.0.0:", port) : ""; };
  if (app_.count("--port") > 0 && app_.count("--listen") == 0) options_.listen = everywhere(port_);
  if (app_.count("--http") == 0) options_.http = everywhere(rest_port_);
}

absl::Status ServingFlags::ApplyFiles() {
  if (BatchOptions& batching = options_.serving.batching; !batching_file_.empty()) {
    if (!batching.enabled) return Invalid("--batching_parameters_file needs --enable_batching");
    serving::BatchingParameters parameters;
    KILN_RETURN_IF_ERROR(ReadConfigFile(batching_file_, parameters));
    KILN_RETURN_IF_ERROR(Annotate(kiln::Apply(parameters, batching), batching_file_));
  }
  if (serving::MonitoringConfig monitoring; !monitoring_file_.empty()) {
    KILN_RETURN_IF_ERROR(ReadConfigFile(monitoring_file_, monitoring));
    options_.routes.metrics_path = monitoring.prometheus_config().path();
  }
  if (serving::SslConfig ssl; !ssl_file_.empty() && !options_.grpc_tls.is_on()) {
    KILN_RETURN_IF_ERROR(ReadConfigFile(ssl_file_, ssl));
    if (ssl.client_verify() && ssl.custom_ca().empty()) {
      return Invalid("%s: client_verify needs a custom_ca", ssl_file_);
    }
    options_.grpc_tls = {ssl.server_cert(), ssl.server_key(),
                         ssl.client_verify() ? ssl.custom_ca() : ""};
    KILN_RETURN_IF_ERROR(Annotate(Validate(options_.grpc_tls), ssl_file_));
  }
  return absl::OkStatus();
}

}  // namespace kiln

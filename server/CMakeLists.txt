kiln_library(kiln_engine FOLDER engine PUBLIC kiln_partition kiln_cpu absl::base absl::fixed_array)
kiln_library(kiln_models FOLDER models PUBLIC kiln_engine kiln_import
  PRIVATE kiln_batching kiln_formats kiln_proto)

find_package(CLI11 CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
# prometheus-cpp's CMake package would also require curl, for a part that is not used.
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-pull prometheus-cpp-core)

pkg_check_modules(job_libraries REQUIRED IMPORTED_TARGET GLOBAL sqlite3 libxxhash re2)
kiln_library(kiln_jobs FOLDER jobs PUBLIC kiln_engine kiln_messages
  PRIVATE kiln_models kiln_rows PkgConfig::job_libraries)

kiln_library(kiln_rpc FOLDER rpc PUBLIC kiln_engine
  PRIVATE kiln_models absl::random_random kiln_services kiln_streaming gRPC::grpc++_reflection PkgConfig::prometheus
          CLI11::CLI11 kiln_jobs)
# Reflection describes these two services, though no code refers to their descriptors.
target_link_options(kiln_rpc INTERFACE LINKER:--undefined=descriptor_table_proto_2fhealth_2eproto
  LINKER:--undefined=descriptor_table_proto_2fmaster_5fservice_2eproto)

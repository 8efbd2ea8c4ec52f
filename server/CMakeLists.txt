kiln_library(kiln_engine FOLDER engine PUBLIC kiln_batching kiln_cpu kiln_cuda absl::base absl::fixed_array)
kiln_library(kiln_models FOLDER models PUBLIC kiln_batching kiln_engine kiln_import
  PRIVATE kiln_formats kiln_proto)

find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
# prometheus-cpp's CMake package would also require curl, for a part that is not used.
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

pkg_check_modules(job_libraries REQUIRED IMPORTED_TARGET GLOBAL sqlite3 libxxhash re2)
kiln_library(kiln_jobs FOLDER jobs PUBLIC kiln_engine kiln_messages
  PRIVATE kiln_models kiln_rows PkgConfig::job_libraries)

kiln_library(kiln_gate FOLDER gate PUBLIC kiln_engine
  PRIVATE kiln_formats nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::prometheus
    PkgConfig::libisal)
kiln_library(kiln_serving FOLDER serving PUBLIC kiln_gate kiln_messages kiln_models
  PRIVATE kiln_proto kiln_rows)

kiln_library(kiln_pages FOLDER pages PUBLIC kiln_engine
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
foreach(asset page.css graph.css graph_model.js graph_layout.js graph_view.js)
  file(READ pages/${asset} ${asset})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pages/${asset})
endforeach()
configure_file(pages/assets.h.in generated/server/pages/assets.h @ONLY)
target_include_directories(kiln_pages PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

pkg_check_modules(http_libraries REQUIRED IMPORTED_TARGET libmicrohttpd gnutls re2)
kiln_library(kiln_http FOLDER http PUBLIC kiln_serving nlohmann_json::nlohmann_json
  PRIVATE kiln_proto PkgConfig::http_libraries)
if(KILN_SANITIZER)  # RapidJSON 1.1 adds to a null pointer, to learn that its stack is full.
  set_property(SOURCE http/json_body.cc http/rest_replies.cc
               PROPERTY COMPILE_OPTIONS -fno-sanitize=pointer-overflow)
endif()

kiln_library(kiln_rpc FOLDER rpc PUBLIC kiln_http
  PRIVATE kiln_jobs kiln_pages kiln_streaming gRPC::grpc++ CLI11::CLI11)
target_compile_definitions(kiln_rpc PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# Reflection describes these services, though no code refers to their descriptors.
foreach(name master_5fservice reflection_5falpha serving_5fservice)
  target_link_options(kiln_rpc INTERFACE LINKER:--undefined=descriptor_table_proto_2f${name}_2eproto)
endforeach()

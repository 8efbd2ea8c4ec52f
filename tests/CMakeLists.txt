find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

kiln_library(kiln_test_support FOLDER support PUBLIC kiln_base GTest::gmock)

# Its definitions keep the linker from taking devices/cuda/nvidia.cc.
kiln_library(kiln_emulator OBJECT FOLDER devices/cuda/emulator PUBLIC kiln_cuda PRIVATE LLVMAsmParser)
target_include_directories(kiln_emulator SYSTEM PRIVATE ${KILN_LLVM_HEADERS})
# The whole product on that emulator. Called by this name, it is the daemon.
add_executable(kiln_emulated)
target_link_libraries(kiln_emulated PRIVATE kiln_main kiln_emulator)
add_custom_command(TARGET kiln_emulated POST_BUILD WORKING_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  COMMAND ${CMAKE_COMMAND} -E create_symlink kiln_emulated kilnd_emulated)

kiln_test(base_test FOLDERS base LINKS kiln_base)
kiln_test(ir_test FOLDERS compiler/ir compiler/passes LINKS kiln_passes)
kiln_test(ops_test FOLDERS compiler/ops LINKS kiln_ops)
set_property(SOURCE compiler/ops/ops_page_test.cc
             PROPERTY COMPILE_DEFINITIONS KILN_OPS_PAGE="${PROJECT_SOURCE_DIR}/docs/ops.md")
kiln_test(engine_test FOLDERS compiler/batching compiler/graph compiler/partition server/engine
  LINKS kiln_batching kiln_engine kiln_emulator kiln_proto)
kiln_test(cli_test FOLDERS cli
  LINKS kiln_cli kiln_job_cli PkgConfig::image_codecs kiln_formats kiln_rpc)
target_compile_definitions(cli_test PRIVATE KILN_BINARY="$<TARGET_FILE:kiln>")
target_sources(cli_test PRIVATE private_cache.cc)
add_dependencies(cli_test kiln kiln_emulated)

kiln_test(codec_test FOLDERS proto formats formats/rows compiler/import
  LINKS kiln_engine kiln_formats kiln_import kiln_proto kiln_rows
    PkgConfig::libzip PkgConfig::image_codecs PkgConfig::row_codecs)
kiln_test(rpc_test FOLDERS client server/rpc server/serving
  LINKS kiln_client kiln_proto kiln_rpc kiln_services)
target_sources(rpc_test PRIVATE private_cache.cc server/engine/graph_text.cc server/engine/spied_engine.cc)
target_compile_definitions(rpc_test PRIVATE KILND_PATH="$<TARGET_FILE_DIR:kiln>/kilnd")
set_property(SOURCE client/train_example_test.cc
             PROPERTY COMPILE_DEFINITIONS KILN_TRAIN_PATH="$<TARGET_FILE:kiln_train>")
add_dependencies(rpc_test kilnd kiln_train)
kiln_test(jobs_test FOLDERS server/jobs LINKS kiln_jobs PkgConfig::job_libraries)
target_sources(jobs_test PRIVATE server/engine/spied_engine.cc)

# The devices' tests run on the emulator here, and on a real GPU from scripts/gpu-check.
file(GLOB device_tests CONFIGURE_DEPENDS devices/*.cc devices/cuda/*.cc)
add_library(kiln_device_tests OBJECT ${device_tests})
target_compile_options(kiln_device_tests PRIVATE -O0)
target_link_libraries(kiln_device_tests PUBLIC kiln_cpu kiln_cuda kiln_test_support)
set(guard_pages LINKER:--wrap=_ZN4kiln13AllocateBytesEl)  # For devices/guard_pages.cc.
target_link_options(kiln_device_tests PUBLIC ${guard_pages})
kiln_test(devices_test FOLDERS devices/cuda/runtime LINKS kiln_device_tests kiln_emulator)
add_executable(gpu_test EXCLUDE_FROM_ALL)
target_link_libraries(gpu_test PRIVATE kiln_device_tests GTest::gmock_main)

kiln_test(nvidia_test FOLDERS devices/cuda/nvidia LINKS kiln_cuda)
find_path(KILN_CUDA_HEADERS cuda.h PATHS /usr/local/cuda/include)
if(KILN_CUDA_HEADERS)
  target_include_directories(nvidia_test SYSTEM PRIVATE ${KILN_CUDA_HEADERS})
endif()

kiln_library(kiln_fuzz_targets OBJECT FOLDER fuzz PUBLIC kiln_http kiln_formats kiln_proto kiln_rows)
target_sources(kiln_fuzz_targets PRIVATE devices/guard_pages.cc devices/random_graph.cc)
target_link_options(kiln_fuzz_targets PUBLIC ${guard_pages}
  LINKER:--wrap=_ZN4kiln14CheckFootprintEl)  # For fuzz/shortage.cc.
kiln_test(fuzz_test FOLDERS fuzz/replay LINKS kiln_fuzz_targets)
target_compile_definitions(kiln_fuzz_targets PUBLIC KILN_FUZZ_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/fuzz/inputs")
add_library(kiln_fuzz_main OBJECT fuzz/fuzz_main.cc)
target_link_libraries(kiln_fuzz_main PUBLIC kiln_base)
if(KILN_SANITIZER STREQUAL asan)
  add_executable(kiln_fuzz)
  target_link_libraries(kiln_fuzz PRIVATE kiln_fuzz_main kiln_fuzz_targets)
  target_link_options(kiln_fuzz PRIVATE -fsanitize=fuzzer)
endif()

# Other builds use these. They are here so that clang-tidy reads them.
file(GLOB elsewhere CONFIGURE_DEPENDS aarch64/*.cc sanitizers/*.cc)
add_library(kiln_only_linted OBJECT EXCLUDE_FROM_ALL ${elsewhere})
target_link_libraries(kiln_only_linted PRIVATE kiln_base)

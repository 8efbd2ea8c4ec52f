find_package(CLI11 CONFIG REQUIRED)

kiln_library(kiln_cli PUBLIC kiln_models PRIVATE kiln_client kiln_formats)

add_executable(kiln kiln_main.cc)
target_compile_definitions(kiln PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln PRIVATE kiln_cli CLI11::CLI11)

find_package(nlohmann_json CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
pkg_check_modules(libre2 REQUIRED IMPORTED_TARGET re2)

kiln_library(kiln_formats PUBLIC kiln_base
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzip PkgConfig::libre2)

find_package(nlohmann_json CONFIG REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
pkg_check_modules(libre2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(libisal REQUIRED IMPORTED_TARGET GLOBAL libisal)
find_package(Snappy CONFIG REQUIRED)

kiln_library(kiln_formats PUBLIC kiln_base
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzip PkgConfig::libre2)
target_link_libraries(kiln_formats PRIVATE kiln_proto PkgConfig::libisal Snappy::snappy)

pkg_check_modules(image_codecs REQUIRED IMPORTED_TARGET GLOBAL libpng libjpeg)
target_link_libraries(kiln_formats PRIVATE PkgConfig::image_codecs)

pkg_check_modules(row_codecs REQUIRED IMPORTED_TARGET GLOBAL libutf8proc libzstd simdjson zlib)
find_package(Iconv REQUIRED)
kiln_library(kiln_rows FOLDER rows PUBLIC kiln_formats
  PRIVATE kiln_proto Iconv::Iconv PkgConfig::libzip PkgConfig::row_codecs)

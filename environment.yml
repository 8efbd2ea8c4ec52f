# Builds graphkiln and its C++ tests with no root and no apt: see docs/packages.md.
name: graphkiln
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake >=3.25
  - ninja
  - pkg-config
  - ccache
  - llvmdev 19.1.*
  - cli11
  - eigen 3.4.*
  - flatbuffers
  - gmock
  - gnutls
  - gtest
  - isa-l
  - libabseil
  - libgrpc
  - libjpeg-turbo
  - libmicrohttpd
  - libpng
  - libprotobuf
  - libsqlite
  - libutf8proc
  - libzip
  - nlohmann_json
  - openssl
  - prometheus-cpp
  - rapidjson
  - re2
  - simdjson
  - sleef
  - snappy
  - xxhash
  - zlib
  - zstd

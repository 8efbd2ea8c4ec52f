# Its own package knows that it needs Abseil. Debian 12 has none, and needs CMake's module.
find_package(Protobuf CONFIG QUIET GLOBAL)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED GLOBAL)
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

# kiln_generate(TARGET SUFFIX suffix FLAGS protoc-flags... PROTOS names...)
# Makes a library of what protoc writes for NAME.proto, included as "proto/NAME.SUFFIX.h".
function(kiln_generate target)
  cmake_parse_arguments(ARG "" "SUFFIX" "FLAGS;PROTOS" ${ARGN})
  add_library(${target} STATIC)
  foreach(name IN LISTS ARG_PROTOS)
    set(source ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto)
    set(stem ${generated}/proto/${name}.${ARG_SUFFIX})
    add_custom_command(OUTPUT ${stem}.cc ${stem}.h DEPENDS ${source}
                       COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} ${ARG_FLAGS} ${source})
    target_sources(${target} PRIVATE ${stem}.cc)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
endfunction()

kiln_generate(kiln_messages SUFFIX pb FLAGS --cpp_out=${generated} PROTOS tensor example graph checkpoint saved_model job job_record
  serving serving_config xla)
target_link_libraries(kiln_messages PUBLIC protobuf::libprotobuf)

kiln_library(kiln_proto PUBLIC kiln_base kiln_messages)

# The services are apart, so that reading a graph does not link gRPC.
find_package(gRPC CONFIG REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED)

kiln_generate(kiln_rpc_messages SUFFIX pb FLAGS --cpp_out=${generated}
  PROTOS health kiln master master_service jobs_service reflection reflection_alpha serving_service)
target_link_libraries(kiln_rpc_messages PUBLIC kiln_messages)

kiln_generate(kiln_services SUFFIX grpc.pb PROTOS health kiln master_service jobs_service
  FLAGS --grpc_out=${generated} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
target_link_libraries(kiln_services PUBLIC kiln_rpc_messages gRPC::grpc++)
target_compile_options(kiln_services PRIVATE -O1)  # Glue, which is slow to compile at -O2.

kiln_library(kiln_streaming FOLDER streaming
  PUBLIC kiln_proto kiln_rpc_messages PRIVATE OpenSSL::Crypto)

find_program(KILN_LLVM_CONFIG llvm-config-19 REQUIRED)
execute_process(COMMAND ${KILN_LLVM_CONFIG} --cmakedir OUTPUT_VARIABLE llvm_cmake_dir
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(LLVM 19.1 CONFIG REQUIRED PATHS ${llvm_cmake_dir})
find_library(KILN_SLEEF sleef REQUIRED)

kiln_library(kiln_devices PUBLIC kiln_ir)

# Linked statically, only the x86 code generator ends up in a binary, and it starts at once.
llvm_map_components_to_libnames(llvm_libraries x86codegen x86desc x86info)
kiln_library(kiln_llvm FOLDER llvm PUBLIC kiln_ir PRIVATE ${llvm_libraries} ${KILN_SLEEF})
target_include_directories(kiln_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})

# A debugger finds generated code through these, even in a stripped program.
target_link_options(kiln_llvm INTERFACE LINKER:--export-dynamic-symbol=__jit_debug_descriptor
                    LINKER:--export-dynamic-symbol=__jit_debug_register_code)

find_library(KILN_XXHASH xxhash REQUIRED)
kiln_library(kiln_cpu FOLDER cpu PUBLIC kiln_devices kiln_passes kiln_llvm PRIVATE ${KILN_XXHASH})
target_link_options(kiln_cpu INTERFACE LINKER:--build-id)  # It keys the disk cache.

# A folder is a library, and a folder of tests is a binary.

# kiln_library(NAME [OBJECT] [FOLDER dirs...] [PUBLIC libs...] [PRIVATE libs...])
# Builds every .cc file of the folders, except *_main.cc. An OBJECT library is linked whole.
function(kiln_library name)
  cmake_parse_arguments(ARG "OBJECT" "" "FOLDER;PUBLIC;PRIVATE" ${ARGN})
  if(NOT ARG_FOLDER)
    set(ARG_FOLDER ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  list(TRANSFORM ARG_FOLDER APPEND "/*.cc")
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_FOLDER})
  list(FILTER sources EXCLUDE REGEX "_main\\.cc$")
  if(ARG_OBJECT)
    add_library(${name} OBJECT ${sources})
  else()
    add_library(${name} STATIC ${sources})
  endif()
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
  target_link_libraries(${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# kiln_test(NAME FOLDERS dirs... LINKS libs...)
# Builds every .cc file of the folders into one GoogleTest binary.
function(kiln_test name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;LINKS" ${ARGN})
  list(TRANSFORM ARG_FOLDERS APPEND "/*.cc")
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_FOLDERS})
  add_executable(${name} ${sources})
  target_compile_options(${name} PRIVATE -O0)  # Test bodies compile three times faster.
  target_link_libraries(${name} PRIVATE ${ARG_LINKS} kiln_test_support GTest::gmock_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
endfunction()

add_executable(kiln_demo demo.cc)
target_link_libraries(kiln_demo PRIVATE kiln_client)

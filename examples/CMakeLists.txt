add_executable(kiln_demo demo.cc)
target_link_libraries(kiln_demo PRIVATE kiln_client)

add_executable(kiln_train train.cc)
target_link_libraries(kiln_train PRIVATE kiln_client)

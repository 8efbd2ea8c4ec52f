# What `cmake --install` puts where. The components are "client", "programs" and "wheel".

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The client library, as graphkiln::client. Its headers keep the paths that they include each other
# by, under a folder of our own.
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/graphkiln)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/graphkiln)
install(TARGETS kiln_client kiln_base kiln_messages kiln_proto kiln_rpc_messages kiln_services
                kiln_streaming
        EXPORT graphkiln ARCHIVE COMPONENT client INCLUDES DESTINATION ${headers})
install(DIRECTORY base client proto ${PROJECT_BINARY_DIR}/generated/proto
        DESTINATION ${headers} COMPONENT client FILES_MATCHING PATTERN *.h PATTERN python EXCLUDE)
install(EXPORT graphkiln NAMESPACE graphkiln:: FILE graphkiln-targets.cmake
        DESTINATION ${package} COMPONENT client)
write_basic_package_version_file(graphkiln-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/graphkiln-config.cmake ${PROJECT_BINARY_DIR}/graphkiln-config-version.cmake
        DESTINATION ${package} COMPONENT client)

if(NOT KILN_BUILD_ENGINE)
  return()
endif()

install(TARGETS kiln RUNTIME COMPONENT programs)
install(FILES include/graphkiln/plugin.h DESTINATION ${headers} COMPONENT programs)
install(PROGRAMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kilnd TYPE BIN COMPONENT programs)

# A wheel holds no links. The program lies in the Python package, and a launcher has each name.
if(SKBUILD)
  install(PROGRAMS $<TARGET_FILE:kiln> DESTINATION graphkiln RENAME kilnd COMPONENT wheel)
  install(DIRECTORY include DESTINATION graphkiln COMPONENT wheel)
  foreach(name kiln kilnd)
    install(PROGRAMS deploy/wheel/launch.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME ${name}
            COMPONENT wheel)
  endforeach()
  target_link_options(kiln PRIVATE -s)
endif()

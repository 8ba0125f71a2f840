# `cmake --install`: the headers, both libraries, the command line, and the files for find_package and pkg-config.
# Nothing installed holds the prefix, so the folder may be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/exint)

install(DIRECTORY include/exint TYPE INCLUDE)
install(TARGETS exint exint_static EXPORT exint INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS exint_cli)

install(EXPORT exint NAMESPACE exint:: FILE exintTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(exintConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/exintConfig.cmake ${PROJECT_BINARY_DIR}/exintConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE dl_flags)
configure_file(cmake/exint.pc.in exint.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/exint.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

include(CMakePackageConfigHelpers)

# The program. Its machines are compiled in; the files are there to be read and copied.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS quiltsim)
install(DIRECTORY ../configs ../examples DESTINATION ${CMAKE_INSTALL_DATADIR}/quiltsim
  PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ../docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  RENAME quiltsim)
add_custom_command(OUTPUT quiltsim.1 DEPENDS quiltsim manual.sh VERBATIM
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual.sh $<TARGET_FILE:quiltsim> quiltsim.1)
add_custom_target(installable ALL DEPENDS quiltsim.1 quiltsim_api)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/quiltsim.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

# The library.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/quiltsim)
get_property(floors GLOBAL PROPERTY quiltsim_floors)
list(REMOVE_ITEM floors quiltsim_tools)
install(TARGETS quiltsim_api ${floors} onnx_messages EXPORT quiltsimTargets FILE_SET HEADERS)
install(TARGETS quiltsim_models EXPORT quiltsimTargets
  FILE_SET HEADERS DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/quiltsim)
install(EXPORT quiltsimTargets NAMESPACE quiltsim:: DESTINATION ${package_folder})
write_basic_package_version_file(quiltsimConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES quiltsimConfig.cmake ../cmake/Libraries.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/quiltsimConfigVersion.cmake DESTINATION ${package_folder})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The quiltsim project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME quiltsim)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "The command, its machines, studies, examples and manual.")
set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libquiltsim-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The C++ library, for find_package(quiltsim).")
file(STRINGS library-packages.txt library_packages)
list(JOIN library_packages ", " CPACK_DEBIAN_LIBRARY_PACKAGE_DEPENDS)
include(CPack)

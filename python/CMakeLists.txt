pybind11_add_module(quiltsim_python MODULE NO_EXTRAS bindings/module.cpp bindings/background.cpp)
target_include_directories(quiltsim_python PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(quiltsim_python PRIVATE QUILTSIM_VERSION="${PROJECT_VERSION}")
target_link_libraries(quiltsim_python PRIVATE quiltsim_jobs)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/bindings/exports.map)
target_link_options(quiltsim_python PRIVATE LINKER:--version-script=${exports})
quiltsim_warnings(quiltsim_python)

# The build folder holds a package of links, so that PYTHONPATH=build/python needs no installing.
set(package ${CMAKE_CURRENT_BINARY_DIR}/quiltsim)
set_target_properties(quiltsim_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} LINK_DEPENDS ${exports})
add_dependencies(quiltsim_python quiltsim)
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/quiltsim ${package}/bin/quiltsim SYMBOLIC)
set(system_packages ${PROJECT_SOURCE_DIR}/packaging/library-packages.txt)
file(GLOB files CONFIGURE_DEPENDS quiltsim/*.py quiltsim/*.pyi quiltsim/py.typed)
foreach(file IN LISTS files system_packages)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS quiltsim_python DESTINATION quiltsim)
  install(FILES ${system_packages} DESTINATION quiltsim)
  # One copy is for the PATH. Sweeps name the other, which the package can always find.
  install(TARGETS quiltsim DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(TARGETS quiltsim DESTINATION quiltsim/bin)
endif()

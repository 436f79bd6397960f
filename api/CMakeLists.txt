add_library(quiltsim_api STATIC quiltsim.cpp)
add_library(quiltsim::quiltsim ALIAS quiltsim_api)
set_target_properties(quiltsim_api PROPERTIES EXPORT_NAME quiltsim)
target_sources(quiltsim_api PUBLIC FILE_SET HEADERS BASE_DIRS include
  FILES include/quiltsim/quiltsim.h)
target_compile_features(quiltsim_api INTERFACE cxx_std_17)
target_link_libraries(quiltsim_api PRIVATE quiltsim_jobs)
quiltsim_warnings(quiltsim_api)

# For programs that attach TLM-2.0 models of their own.
add_library(quiltsim_models INTERFACE)
add_library(quiltsim::models ALIAS quiltsim_models)
set_target_properties(quiltsim_models PROPERTIES EXPORT_NAME models)
target_sources(quiltsim_models INTERFACE FILE_SET HEADERS BASE_DIRS ${PROJECT_SOURCE_DIR}
  FILES ../simulator/off_chip_models.h ../target/port.h)
target_compile_features(quiltsim_models INTERFACE cxx_std_20)
target_compile_definitions(quiltsim_models INTERFACE SC_CPLUSPLUS=201703L)
target_link_libraries(quiltsim_models INTERFACE quiltsim_api PkgConfig::SystemC)

# The example is a project of its own. This tells the linter how to compile it.
add_executable(count_tiles EXCLUDE_FROM_ALL ../examples/library/main.cpp)
target_link_libraries(count_tiles PRIVATE quiltsim::quiltsim)
if(QUILTSIM_TESTS)
  add_executable(own_memory ../examples/own_memory/main.cpp)
  target_link_libraries(own_memory PRIVATE quiltsim::models)
  quiltsim_warnings(own_memory)
endif()

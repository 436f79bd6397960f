add_library(quiltsim_api STATIC quiltsim.cpp)
add_library(quiltsim::quiltsim ALIAS quiltsim_api)
set_target_properties(quiltsim_api PROPERTIES EXPORT_NAME quiltsim)
target_sources(quiltsim_api PUBLIC FILE_SET HEADERS BASE_DIRS include
  FILES include/quiltsim/quiltsim.h)
target_compile_features(quiltsim_api INTERFACE cxx_std_17)
target_link_libraries(quiltsim_api PRIVATE quiltsim_jobs)
quiltsim_warnings(quiltsim_api)

# The example is a project of its own. This tells the linter how to compile it.
add_executable(count_tiles EXCLUDE_FROM_ALL ../examples/library/main.cpp)
target_link_libraries(count_tiles PRIVATE quiltsim::quiltsim)

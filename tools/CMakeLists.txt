quiltsim_floor(tools)
target_link_libraries(quiltsim_tools PUBLIC quiltsim_jobs)
target_compile_definitions(quiltsim_tools PRIVATE QUILTSIM_VERSION="${PROJECT_VERSION}")

add_executable(quiltsim cli/main.cpp)
target_link_libraries(quiltsim PRIVATE quiltsim_tools)
quiltsim_warnings(quiltsim)

find_package(Boost REQUIRED COMPONENTS program_options)

quiltsim_floor(tools)
target_link_libraries(quiltsim_tools PUBLIC quiltsim_compiler quiltsim_simulator
  PRIVATE Boost::program_options nlohmann_json::nlohmann_json TBB::tbb)
target_compile_definitions(quiltsim_tools PRIVATE QUILTSIM_VERSION="${PROJECT_VERSION}")

add_executable(quiltsim cli/main.cpp)
target_link_libraries(quiltsim PRIVATE quiltsim_tools)
quiltsim_warnings(quiltsim)

find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(quiltsim_benchmarks ${sources})
target_compile_definitions(quiltsim_benchmarks PRIVATE QUILTSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(quiltsim_benchmarks
  PRIVATE quiltsim_api quiltsim_jobs benchmark::benchmark_main)
quiltsim_warnings(quiltsim_benchmarks)

find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(quiltsim_benchmarks EXCLUDE_FROM_ALL ${sources})
target_link_libraries(quiltsim_benchmarks PRIVATE quiltsim_tools benchmark::benchmark_main)
quiltsim_warnings(quiltsim_benchmarks)

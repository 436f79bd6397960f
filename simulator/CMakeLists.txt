quiltsim_floor(simulator <target/program.h>)
target_link_libraries(quiltsim_simulator
  PUBLIC quiltsim_vertices PRIVATE PkgConfig::SystemC TBB::tbb)
# Debian builds SystemC as C++17, and its headers check that the caller agrees.
target_compile_definitions(quiltsim_simulator PUBLIC SC_CPLUSPLUS=201703L)

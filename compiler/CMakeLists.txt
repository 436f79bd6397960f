quiltsim_floor(compiler)
target_link_libraries(quiltsim_compiler PUBLIC quiltsim_vertices PRIVATE TBB::tbb yaml-cpp)

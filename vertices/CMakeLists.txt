quiltsim_floor(vertices)
target_link_libraries(quiltsim_vertices
  PUBLIC quiltsim_target PRIVATE hwy::hwy ${DNNL_LIBRARY} OpenMP::OpenMP_CXX)

find_package(hwy REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_package(OpenMP REQUIRED)

quiltsim_floor(vertices)
target_link_libraries(quiltsim_vertices
  PUBLIC quiltsim_target PRIVATE hwy::hwy ${DNNL_LIBRARY} OpenMP::OpenMP_CXX)

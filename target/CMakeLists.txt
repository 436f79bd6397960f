find_package(Eigen3 REQUIRED)

quiltsim_floor(target)
target_link_libraries(quiltsim_target PUBLIC fmt::fmt PRIVATE yaml-cpp Eigen3::Eigen)

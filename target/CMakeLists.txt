quiltsim_floor(target)
target_link_libraries(quiltsim_target
  PUBLIC fmt::fmt PRIVATE yaml-cpp PkgConfig::xxhash $<BUILD_INTERFACE:Eigen3::Eigen>)

# The bundled machines are compiled in, so that their names work from any folder.
file(GLOB machine_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/machines/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${machine_files})
foreach(file IN LISTS machine_files)
  cmake_path(GET file STEM name)
  file(READ ${file} text)
  string(APPEND bundled_machines "{\"${name}\", R\"yaml(${text})yaml\"},\n")
endforeach()
configure_file(bundled_machines.cpp.in bundled_machines.cpp @ONLY)
target_sources(quiltsim_target PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/bundled_machines.cpp)

protobuf_generate_cpp(proto_source proto_header program.proto)
target_sources(quiltsim_target PRIVATE ${proto_source} ${proto_header})
target_include_directories(quiltsim_target SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(quiltsim_target PRIVATE protobuf::libprotobuf)

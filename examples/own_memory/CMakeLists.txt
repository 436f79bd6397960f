add_executable(own_memory main.cpp)
target_link_libraries(own_memory PRIVATE quiltsim_compiler quiltsim_simulator PkgConfig::SystemC)
quiltsim_warnings(own_memory)
add_test(NAME own_memory COMMAND own_memory ${PROJECT_SOURCE_DIR}/examples/models/mlp/model.onnx)

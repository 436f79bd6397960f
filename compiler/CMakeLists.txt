quiltsim_floor(compiler <compiler/graph/builder.h>)
target_link_libraries(quiltsim_compiler PUBLIC quiltsim_vertices PRIVATE TBB::tbb yaml-cpp)

# Only ONNX's message classes are used.
add_library(onnx_messages INTERFACE)
target_compile_definitions(onnx_messages INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)
target_link_libraries(onnx_messages INTERFACE ${ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
target_link_libraries(quiltsim_compiler PRIVATE onnx_messages PkgConfig::libzip)

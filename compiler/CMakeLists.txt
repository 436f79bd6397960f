quiltsim_floor(compiler)
target_link_libraries(quiltsim_compiler PUBLIC quiltsim_vertices PRIVATE TBB::tbb yaml-cpp)

# Only ONNX's message classes are used.
find_library(ONNX_PROTO_LIBRARY onnx_proto REQUIRED)
add_library(onnx_messages INTERFACE)
target_compile_definitions(onnx_messages INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)
target_link_libraries(onnx_messages INTERFACE ${ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
target_link_libraries(quiltsim_compiler PRIVATE onnx_messages PkgConfig::libzip)

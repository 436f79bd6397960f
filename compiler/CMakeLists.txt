# A layer of the compiler, which sees only the layers named after it and those that they see.
function(quiltsim_layer name)
  quiltsim_floor(compiler/${name})
  list(TRANSFORM ARGN PREPEND quiltsim_)
  target_link_libraries(quiltsim_${name} PUBLIC ${ARGN} PRIVATE TBB::tbb)
endfunction()

quiltsim_layer(graph vertices)

quiltsim_layer(onnx graph)
quiltsim_layer(alias graph)
quiltsim_layer(passes graph)
quiltsim_layer(scale passes)
quiltsim_layer(slabs scale)
quiltsim_layer(decoders onnx scale)
quiltsim_layer(autodiff graph)
quiltsim_layer(training autodiff)
quiltsim_layer(recompute training)

quiltsim_layer(plan alias)
quiltsim_layer(pooling plan)

quiltsim_layer(memory target)
quiltsim_layer(lower plan memory scale)

quiltsim_layer(driver lower slabs pooling recompute decoders)
add_library(quiltsim_compiler ALIAS quiltsim_driver)

target_link_libraries(quiltsim_plan PRIVATE yaml-cpp)

# Only ONNX's message classes are used.
add_library(onnx_messages INTERFACE)
target_compile_definitions(onnx_messages INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)
target_link_libraries(onnx_messages INTERFACE ${ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
target_link_libraries(quiltsim_onnx PRIVATE onnx_messages PkgConfig::libzip)
target_link_libraries(quiltsim_decoders PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

find_package(GTest REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

add_custom_target(unit_tests)

# One executable per folder, linked against the floors that it tests.
function(quiltsim_test folder label)
  string(REPLACE "/" "_" name "test_${folder}")
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(${name} PRIVATE QUILTSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Test bodies are slow to optimise and quick to run.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main ${RAPIDCHECK_LIBRARY})
  quiltsim_warnings(${name})
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS ${label} ENVIRONMENT "RC_PARAMS=seed=1")
  if(label STREQUAL unit)
    add_dependencies(unit_tests ${name})
  endif()
endfunction()

quiltsim_test(target unit quiltsim_target)
quiltsim_test(compiler/graph unit quiltsim_compiler)
# ONNX's parser lets tests write models as text.
find_library(ONNX_LIBRARY onnx REQUIRED)
quiltsim_test(compiler/onnx unit quiltsim_onnx quiltsim_passes quiltsim_training ${ONNX_LIBRARY}
  onnx_messages PkgConfig::libzip)
quiltsim_test(simulator unit quiltsim_simulator PkgConfig::SystemC)
quiltsim_test(compiler/pooling unit quiltsim_compiler quiltsim_simulator)
quiltsim_test(compiler/alias unit quiltsim_compiler)
quiltsim_test(compiler/autodiff unit quiltsim_compiler quiltsim_simulator)
quiltsim_test(compiler/recompute unit quiltsim_compiler)
quiltsim_test(compiler/scale unit quiltsim_compiler quiltsim_simulator)
quiltsim_test(compiler/slabs unit quiltsim_compiler quiltsim_simulator)
quiltsim_test(compiler/training unit quiltsim_compiler)
quiltsim_test(vertices unit quiltsim_vertices)
foreach(part passes plan lower memory)
  quiltsim_test(compiler/${part} unit quiltsim_compiler)
endforeach()
quiltsim_test(end_to_end unit quiltsim_compiler quiltsim_simulator TBB::tbb)
quiltsim_test(jobs unit quiltsim_jobs nlohmann_json::nlohmann_json ${ONNX_LIBRARY} onnx_messages)
target_sources(test_jobs PRIVATE compiler/onnx/text_model.cpp)
quiltsim_test(tools unit quiltsim_tools nlohmann_json::nlohmann_json)
quiltsim_test(tools/studies unit quiltsim_tools nlohmann_json::nlohmann_json ${ONNX_LIBRARY}
  onnx_messages)
target_sources(test_tools_studies PRIVATE compiler/onnx/text_model.cpp)
# The command copies its process for each point of a sweep, so it is tested through the real one.
target_compile_definitions(test_tools_studies PRIVATE QUILTSIM_PROGRAM="$<TARGET_FILE:quiltsim>")
add_dependencies(test_tools_studies quiltsim)
quiltsim_test(api unit quiltsim_api quiltsim_target)
add_test(NAME own_memory COMMAND own_memory ${PROJECT_SOURCE_DIR}/examples/models/resnet_tiny/model.onnx)
quiltsim_test(api/shared unit ${CMAKE_DL_LIBS})
add_library(test_plugin MODULE api/plugin/plugin.cpp)
target_link_libraries(test_plugin PRIVATE quiltsim::quiltsim)
target_compile_definitions(test_api_shared PRIVATE QUILTSIM_PLUGIN="$<TARGET_FILE:test_plugin>")
add_dependencies(test_api_shared test_plugin)

# These need Chromium, Slurm and Debian's packaging tools. Outside CI they are skipped without them.
foreach(name browser slurm installed)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/system/${name}.sh $<TARGET_FILE:quiltsim>)
  set_tests_properties(${name} PROPERTIES LABELS system SKIP_RETURN_CODE 77 TIMEOUT 300)
endforeach()

if(QUILTSIM_PYTHON)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest --quiet -p no:cacheprovider
    ${CMAKE_CURRENT_SOURCE_DIR}/python)
  set_tests_properties(python PROPERTIES LABELS python TIMEOUT 900
    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()

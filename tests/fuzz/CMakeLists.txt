# Each file here is a libFuzzer harness. They need the "fuzz" preset, which instruments everything.
# Other builds only record how to compile them, for the linter.
file(GLOB harnesses CONFIGURE_DEPENDS *.cpp)
foreach(harness IN LISTS harnesses)
  cmake_path(GET harness STEM name)
  add_executable(fuzz_${name} ${harness})
  if(NOT QUILTSIM_FUZZ)
    set_target_properties(fuzz_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(fuzz_${name} PRIVATE quiltsim_compiler onnx_messages -fsanitize=fuzzer)
  quiltsim_warnings(fuzz_${name})
endforeach()

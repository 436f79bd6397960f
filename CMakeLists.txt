cmake_minimum_required(VERSION 3.25)
project(quiltsim VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Compiler and simulator for many-tile processors")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# So that the libraries can go into a shared one, and lose no inlining by it.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fno-semantic-interposition)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# clang-tidy cannot read GCC's precompiled headers, and ccache cannot keep what uses them.
option(CMAKE_DISABLE_PRECOMPILE_HEADERS "Do not precompile headers" ON)
option(QUILTSIM_TESTS "Build the tests and benchmarks" ON)
option(QUILTSIM_FUZZ "Build the fuzzers, which needs Clang" OFF)
option(QUILTSIM_WERROR "Treat warnings as errors" OFF)
set(QUILTSIM_HOT_SOURCES "" CACHE STRING "A pattern of sources that an unoptimised build optimises")

include(GNUInstallDirs)
include(cmake/Libraries.cmake)
# These are headers only, so users of the installed library do not need them.
find_package(Eigen3 REQUIRED)
find_package(nlohmann_json REQUIRED)

include(cmake/Floor.cmake)
add_subdirectory(target)
add_subdirectory(vertices)
add_subdirectory(compiler)
add_subdirectory(simulator)
add_subdirectory(tools)
add_subdirectory(api)
add_subdirectory(packaging)

if(QUILTSIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
  add_subdirectory(examples/own_memory)
endif()
if(QUILTSIM_TESTS OR QUILTSIM_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

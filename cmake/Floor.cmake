function(quiltsim_warnings name)
  # GCC 12 reports false positives of the last three kinds inside the standard library.
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wno-missing-field-initializers
    -Wno-sign-compare $<$<BOOL:${QUILTSIM_WERROR}>:-Werror> -Wno-unknown-warning-option
    -Wno-restrict -Wno-maybe-uninitialized -Wno-stringop-overflow)
endfunction()

# Makes a library of a folder, given from the project's root: compiler/plan gives quiltsim_plan.
# Each exposes only its own headers, so including one that it does not link fails the build.
# Further arguments are headers to precompile.
function(quiltsim_floor folder)
  cmake_path(GET folder FILENAME floor)
  cmake_path(GET folder PARENT_PATH parent)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(quiltsim_${floor} STATIC ${sources})
  set(headers ${PROJECT_BINARY_DIR}/include/${floor})
  file(MAKE_DIRECTORY ${headers}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${headers}/${folder} SYMBOLIC)
  set_property(GLOBAL APPEND PROPERTY quiltsim_floors quiltsim_${floor})
  target_include_directories(quiltsim_${floor} PUBLIC $<BUILD_INTERFACE:${headers}>)
  quiltsim_warnings(quiltsim_${floor})
  # Parsing these is most of the work of an unoptimised build.
  target_precompile_headers(quiltsim_${floor} PRIVATE <algorithm> <cmath> <filesystem> <functional>
    <map> <numeric> <set> <fmt/format.h> ${ARGN})
  foreach(source IN LISTS sources)
    # After a precompiled header, GCC 12 cannot compile vector intrinsics without optimising.
    file(STRINGS ${source} intrinsics REGEX "^#include <(hwy|Eigen)/")
    if(intrinsics)
      set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
    if(QUILTSIM_HOT_SOURCES AND source MATCHES "/(${QUILTSIM_HOT_SOURCES})\\.cpp$")
      set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O1)
    endif()
  endforeach()
endfunction()

quiltsim_floor(jobs <target/program.h>)
target_link_libraries(quiltsim_jobs PUBLIC quiltsim_compiler quiltsim_simulator
  PRIVATE Boost::program_options $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> TBB::tbb yaml-cpp
  PkgConfig::xxhash $<BUILD_INTERFACE:Eigen3::Eigen> ${NLOPT_LIBRARY} ${CMAKE_DL_LIBS})

# The pages' styles and scripts are compiled in, so that a page needs no other file.
file(GLOB page_parts CONFIGURE_DEPENDS report/web/*)
foreach(file IN LISTS page_parts CHART_JS)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  cmake_path(GET file FILENAME name)
  file(READ ${file} text)
  string(APPEND web_files "{\"${name}\", R\"web_file(${text})web_file\"},\n")
endforeach()
configure_file(report/web_files.cpp.in web_files.cpp @ONLY)
target_sources(quiltsim_jobs PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/web_files.cpp)

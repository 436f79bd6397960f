# Finds Python and pybind11. It comes before the other libraries.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
  OUTPUT_VARIABLE pybind11_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(pybind11 2.12 CONFIG REQUIRED HINTS ${pybind11_folder})

# A conda environment has its own Protobuf and fmt, which do not go with the system's libraries.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(sys.base_prefix)"
  OUTPUT_VARIABLE python_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
if(EXISTS ${python_prefix}/conda-meta)
  list(APPEND CMAKE_IGNORE_PREFIX_PATH ${python_prefix})
  list(APPEND CMAKE_IGNORE_PATH ${python_prefix}/bin ${python_prefix}/lib ${python_prefix}/include)
endif()

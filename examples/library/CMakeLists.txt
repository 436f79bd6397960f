# A project of its own, which uses an installed quiltsim.
cmake_minimum_required(VERSION 3.25)
project(count_tiles LANGUAGES CXX)

find_package(quiltsim 0.1 REQUIRED)
add_executable(count_tiles main.cpp)
target_link_libraries(count_tiles PRIVATE quiltsim::quiltsim)

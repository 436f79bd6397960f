# A project of its own, which uses an installed quiltsim.
cmake_minimum_required(VERSION 3.25)
project(own_memory LANGUAGES CXX)

find_package(quiltsim 0.1 REQUIRED)
add_executable(own_memory main.cpp)
target_link_libraries(own_memory PRIVATE quiltsim::models)

cmake_minimum_required(VERSION 3.22)
project(tandem VERSION 0.1.0 LANGUAGES CXX)

option(TANDEM_TESTS "Build the tests" ON)
option(TANDEM_CUDA "Build the CUDA module where nvcc exists" ON)

include(cmake/Compiler.cmake)
include(cmake/Targets.cmake)

add_subdirectory(src)
if(TANDEM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

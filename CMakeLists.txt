cmake_minimum_required(VERSION 3.22)
project(tandem VERSION 0.1.0 LANGUAGES CXX)

option(TANDEM_TESTS "Build the tests" ON)
option(TANDEM_CUDA "Build the CUDA module where nvcc exists" ON)
option(TANDEM_HIP "Build the HIP module where ROCm exists" ON)
option(TANDEM_WERROR "Treat compiler warnings as errors" OFF)
set(TANDEM_SANITIZE "" CACHE STRING "Sanitizers to build with, as in address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

include(cmake/Compiler.cmake)
include(cmake/Cuda.cmake)
include(cmake/Hip.cmake)
include(cmake/Targets.cmake)

add_subdirectory(src)
tandem_program_target()
if(TANDEM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

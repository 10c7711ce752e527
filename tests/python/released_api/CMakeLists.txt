cmake_minimum_required(VERSION 3.22)
project(released_api CXX)

find_package(Tandem 0.1 REQUIRED)

add_executable(released_api released_api.cpp)
target_link_libraries(released_api PRIVATE Tandem::tandem)

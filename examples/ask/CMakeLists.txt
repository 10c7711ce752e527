cmake_minimum_required(VERSION 3.22)
project(ask CXX)

find_package(Tandem 0.2 REQUIRED)

add_executable(ask ask.cpp)
target_link_libraries(ask PRIVATE Tandem::tandem)

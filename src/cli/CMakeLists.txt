find_package(CLI11 2.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tandem ${sources})
target_link_libraries(tandem PRIVATE tandem_engine tandem_hub tandem_server CLI11::CLI11 PkgConfig::libedit)
# Parsing takes microseconds however it is compiled, and optimising CLI11 takes a long time.
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS TANDEM_VERSION="${PROJECT_VERSION}")

find_package(CLI11 2.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/command_line\\.cpp$")
add_executable(tandem ${sources})

# Parsing takes microseconds however it is compiled, and optimising CLI11 takes a long time.
add_library(tandem_command_line STATIC command_line.cpp)
target_compile_options(tandem_command_line PRIVATE -O0)
target_link_libraries(tandem_command_line PRIVATE tandem_server tandem_version CLI11::CLI11)

# The first copy of an inline function serves the whole program, so what is not optimised comes last.
target_link_libraries(tandem PRIVATE
  tandem_text tandem_engine tandem_grammar tandem_server tandem_hub tandem_qualify tandem_log tandem_command_line
  PkgConfig::libedit)

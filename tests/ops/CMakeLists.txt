file(GLOB sources CONFIGURE_DEPENDS *.cpp harness/*.cpp backends/*.cpp core/*.cpp deepseek/*.cpp exchange/*.cpp gqa/*.cpp)
tandem_test_program(ops SOURCES ${sources} LIBRARIES tandem_devices tandem_selftest)
if(NOT TANDEM_SANITIZE)
  # These make their own inputs and scalar results, which takes longer than the operations do.
  target_compile_options(ops_test PRIVATE -O1)
endif()

add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(machine)

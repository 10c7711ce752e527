file(GLOB sources CONFIGURE_DEPENDS *.cpp harness/*.cpp)
tandem_test_program(backend SOURCES ${sources} LIBRARIES tandem_devices tandem_cpu tandem_reference)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/cpu/CMakeLists.txt)
  add_subdirectory(cpu)
endif()

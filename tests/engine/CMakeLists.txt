find_package(nlohmann_json 3.10 REQUIRED)

add_library(engine_harness STATIC harness.cpp rig.cpp)
target_link_libraries(engine_harness PUBLIC test_support tandem_engine)

# A program of its own, so that ThreadSanitizer need not build the rest.
file(GLOB of_owners CONFIGURE_DEPENDS *owner*_test.cpp)
file(GLOB others CONFIGURE_DEPENDS *_test.cpp golden_case.cpp)
list(REMOVE_ITEM others ${of_owners})
tandem_test_program(owners SOURCES ${of_owners} LIBRARIES engine_harness)
tandem_test_program(engine SOURCES ${others} LIBRARIES engine_harness nlohmann_json::nlohmann_json)

foreach(target engine_harness engine_test owners_test)
  # The tests' own code is a negligible part of their running time, and optimising it doubles the time to compile.
  target_compile_options(${target} PRIVATE -O0)
  if(TARGET tandem_cuda)
    add_dependencies(${target} tandem_cuda)
  endif()
endforeach()

find_package(nlohmann_json 3.10 REQUIRED)
find_package(rapidcheck REQUIRED)

add_library(engine_harness STATIC harness.cpp rig.cpp serving.cpp)
target_link_libraries(engine_harness PUBLIC test_support tandem_engine)
target_compile_options(engine_harness PRIVATE -O0)

# These two are programs of their own, so that ThreadSanitizer need not build the rest.
file(GLOB of_owners CONFIGURE_DEPENDS *owner*_test.cpp)
file(GLOB others CONFIGURE_DEPENDS *_test.cpp golden_case.cpp plain_v41_drafter.cpp)
file(GLOB of_scheduler CONFIGURE_DEPENDS scheduler*_test.cpp)
list(REMOVE_ITEM others ${of_owners} ${of_scheduler})
tandem_test_program(owners SOURCES ${of_owners} LIBRARIES engine_harness)
tandem_test_program(scheduler SOURCES ${of_scheduler} LIBRARIES engine_harness rapidcheck)
tandem_test_program(engine SOURCES ${others} LIBRARIES engine_harness nlohmann_json::nlohmann_json)

if(TARGET tandem_cuda)
  add_dependencies(engine_harness tandem_cuda)
endif()

foreach(file oracle.gguf prompts.jsonl)
  configure_file(../mini/data/${file} ${PROJECT_BINARY_DIR}/mini_data/${file} COPYONLY)
endforeach()

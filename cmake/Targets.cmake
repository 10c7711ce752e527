# tandem_library(NAME [libraries...]): the .cpp files of the current folder, as the static library tandem_NAME.
function(tandem_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(tandem_${name} STATIC ${sources})
  target_link_libraries(tandem_${name} PUBLIC tandem_headers ${ARGN})
endfunction()

# tandem_optimise_sanitized(TARGET): for code in which the tests spend their time.
function(tandem_optimise_sanitized target)
  if(TANDEM_SANITIZE MATCHES fuzzer)
    target_compile_options(${target} PRIVATE -O0 -fno-sanitize=all)  # no fuzz target runs the arithmetic
  elseif(TANDEM_SANITIZE)
    target_compile_options(${target} PRIVATE -O1)
  endif()
endfunction()

# tandem_test_program(NAME SOURCES files... LIBRARIES libraries...): the GoogleTest program NAME_test.
function(tandem_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE test_support ${arg_LIBRARIES})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  # Optimising assertions would double the time to compile a test, and the time to run it goes to the product.
  target_compile_options(${name}_test PRIVATE -O0)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES LABELS ${name})
endfunction()

# tandem_test(NAME [libraries...]): the same, from the .cpp files of the current folder.
function(tandem_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  tandem_test_program(${name} SOURCES ${sources} LIBRARIES ${ARGN})
endfunction()

# The target `program`: tandem, its GPU modules, models and profiles, side by side in the build folder and when installed.
function(tandem_program_target)
  add_custom_target(program)
  foreach(model mini.gguf mini-draft.gguf)
    configure_file(models/${model} models/${model} COPYONLY)
    install(FILES models/${model} DESTINATION share/tandem)
  endforeach()
  file(GLOB profiles CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} profiles/*)
  foreach(file IN LISTS profiles)
    configure_file(${file} ${file} COPYONLY)
    install(FILES ${file} DESTINATION share/tandem/profiles)
  endforeach()
  foreach(part tandem tandem_cuda tandem_hip)
    if(TARGET ${part})
      set_target_properties(${part} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
      add_dependencies(program ${part})
      install(TARGETS ${part} RUNTIME DESTINATION bin LIBRARY DESTINATION lib/tandem)
    endif()
  endforeach()
endfunction()

# Each test_NAME.py is the test Python.NAME, and each test_large_NAME.py is LargePython.NAME.
set(tools ${PROJECT_SOURCE_DIR}/build/test-tools)
add_test(NAME Python.install
         COMMAND ${PROJECT_SOURCE_DIR}/tools/dev/venv.sh ${tools} ${CMAKE_CURRENT_SOURCE_DIR}/requirements.txt)
set_tests_properties(Python.install PROPERTIES FIXTURES_SETUP python LABELS python)

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
set(program ${PROJECT_BINARY_DIR}/tandem)
if(CMAKE_CROSSCOMPILING)
  # These compare the cross-compiled program with this machine's.
  set(program ${PROJECT_SOURCE_DIR}/build/release/tandem)
  set(files test_arm64.py test_large_arm64.py)
else()
  list(FILTER files EXCLUDE REGEX "arm64")
endif()
# Sanitizers make the program many times slower, so they get the files that test the server and the hub.
if(TANDEM_SANITIZE STREQUAL thread)
  list(FILTER files INCLUDE REGEX "^test_(guards|lifecycle)\\.py$")
elseif(TANDEM_SANITIZE)
  list(FILTER files INCLUDE REGEX
       "^test_(all_endpoints|chat_completions|completions|constraints|damaged_calls|guards|histories|hub|lifecycle|messages|responses)\\.py$")
endif()
foreach(file ${files})
  string(REGEX REPLACE "^test_(.*)\\.py$" "Python.\\1" name ${file})
  string(REGEX REPLACE "^Python\\.large_" "LargePython." name ${name})
  add_test(NAME ${name} COMMAND ${tools}/bin/pytest ${file} --tandem ${program}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  # A file in which nothing failed and something was skipped is listed as skipped.
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED python LABELS python
                       SKIP_REGULAR_EXPRESSION "\n([0-9]+ passed, )?[0-9]+ skipped(, [0-9]+ warnings?)? in ")
endforeach()

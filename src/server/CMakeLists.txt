find_package(Boost 1.74 REQUIRED CONFIG)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

tandem_library(server tandem_engine tandem_grammar tandem_version Boost::headers OpenSSL::Crypto)

# The page is part of the program, and so are the distribution's libraries that render Markdown and highlight code.
find_file(MARKDOWN_IT markdown-it.js PATHS /usr/share/javascript/markdown-it /usr/share/nodejs/markdown-it/dist REQUIRED)
find_file(HIGHLIGHT_JS highlight.min.js PATHS /usr/share/javascript/highlight.js REQUIRED)
file(GLOB own_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js)
set(page_files "")
foreach(file ${own_files} ${MARKDOWN_IT} ${HIGHLIGHT_JS})
  cmake_path(GET file FILENAME name)
  string(REGEX REPLACE "^.*\\." "" type ${name})
  string(REPLACE js javascript type ${type})
  string(REPLACE page.html "" name ${name})
  file(READ ${file} text)
  string(APPEND page_files "{\"/${name}\", \"text/${type}; charset=utf-8\", R\"asset(${text})asset\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
configure_file(page/page.cpp.in page.cpp @ONLY)
target_sources(tandem_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.cpp)

# This code spends microseconds on a token however it is compiled, and optimising Asio takes a long time. The rest gets
# -O1, because the linker may give its copies of templates to the tokenizer and the JSON parser too.
if(NOT TANDEM_SANITIZE)
  target_compile_options(tandem_server PRIVATE -O1)
endif()
set_source_files_properties(transport.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(transport.cpp ${CMAKE_CURRENT_BINARY_DIR}/page.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# GCC warns that ThreadSanitizer does not model Asio's fences.
if(TANDEM_SANITIZE STREQUAL thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(tandem_server PRIVATE -Wno-tsan)
endif()

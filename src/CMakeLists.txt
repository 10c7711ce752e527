find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

add_library(tandem_headers INTERFACE)
target_include_directories(tandem_headers INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tandem_headers INTERFACE fmt::fmt Threads::Threads)

# Each folder uses only those before it.
foreach(folder base gguf hub quant text grammar backend selftest hardware placement model cache engine server qualify cli)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

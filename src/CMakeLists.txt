find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

add_library(tandem_headers INTERFACE)
target_include_directories(tandem_headers INTERFACE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tandem_headers INTERFACE fmt::fmt Threads::Threads)

# Each folder uses only those before it.
foreach(folder base formats text device ops experts kv models engine server qualify cli)
  add_subdirectory(${folder})
endforeach()

find_package(GTest REQUIRED)
include(GoogleTest)

foreach(folder support base gguf quant safetensors text grammar device ops experts kv models engine server qualify cli fuzz python)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

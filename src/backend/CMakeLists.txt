tandem_library(backend tandem_base tandem_quant)

foreach(folder host reference cpu gpu devices)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

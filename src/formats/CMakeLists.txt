foreach(folder gguf quant hub)
  add_subdirectory(${folder})
endforeach()

foreach(folder gguf quant safetensors conversion hub)
  add_subdirectory(${folder})
endforeach()

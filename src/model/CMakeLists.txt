# What a model's file must hold. It needs no back end.
add_library(tandem_model_file STATIC config.cpp tensors.cpp)
target_link_libraries(tandem_model_file PUBLIC tandem_gguf)

add_subdirectory(synthetic)

# What a model's file must hold. It needs no back end.
add_library(tandem_model_file STATIC codebooks.cpp config.cpp drafter.cpp tensors.cpp)
target_link_libraries(tandem_model_file PUBLIC tandem_gguf tandem_quant)

add_subdirectory(synthetic)

add_library(tandem_model STATIC
  capacity.cpp drafting.cpp forward.cpp model.cpp rope.cpp sequence.cpp state_layout.cpp state_pool.cpp
  timed_operations.cpp weights.cpp workspace.cpp)
target_link_libraries(tandem_model PUBLIC tandem_model_file tandem_placement)

# What a model's file must hold. It needs no back end.
add_library(tandem_model_file STATIC codebooks.cpp deepseek4/config.cpp deepseek4/drafter.cpp deepseek4/tensors.cpp)
target_link_libraries(tandem_model_file PUBLIC tandem_gguf tandem_quant)

add_subdirectory(synthetic)

add_library(tandem_models STATIC
  capacity.cpp deepseek4/drafting.cpp deepseek4/forward.cpp model.cpp deepseek4/rope.cpp
  deepseek4/weights.cpp deepseek4/workspace.cpp)
target_link_libraries(tandem_models PUBLIC tandem_model_file tandem_experts tandem_kv)

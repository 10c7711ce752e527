tandem_library(synthetic tandem_model_file tandem_gguf)
file(GLOB of_models CONFIGURE_DEPENDS ../*/synthetic/*.cpp)
target_sources(tandem_synthetic PRIVATE ${of_models})
tandem_optimise_sanitized(tandem_synthetic)

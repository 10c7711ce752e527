# The generators of random weights are a library of their own, so that sanitizer builds can optimise only them.
file(GLOB generators CONFIGURE_DEPENDS synthetic/*.cpp)
list(FILTER generators EXCLUDE REGEX "/synthetic\\.cpp$")
add_library(tandem_synthetic STATIC ${generators})
target_link_libraries(tandem_synthetic PUBLIC tandem_gguf tandem_quant)
tandem_optimise_sanitized(tandem_synthetic)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${generators})
add_library(tandem_models STATIC ${sources})
target_link_libraries(tandem_models PUBLIC tandem_synthetic tandem_experts tandem_kv tandem_text tandem_conversion tandem_hub)

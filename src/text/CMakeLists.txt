add_subdirectory(grammar)

tandem_library(text tandem_base tandem_gguf tandem_grammar)

# Each family of models has a folder with its pre-tokenizer and its chat format.
file(GLOB families CONFIGURE_DEPENDS deepseek4/*.cpp granite/*.cpp)
target_sources(tandem_text PRIVATE ${families})

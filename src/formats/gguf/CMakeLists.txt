tandem_library(gguf tandem_base)

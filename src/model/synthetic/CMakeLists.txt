tandem_library(synthetic tandem_gguf)

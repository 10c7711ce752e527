tandem_library(experts tandem_cpu tandem_gguf)

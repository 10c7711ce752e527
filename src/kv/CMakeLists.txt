tandem_library(kv tandem_gguf tandem_ops)

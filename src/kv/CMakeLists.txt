tandem_library(kv tandem_device tandem_gguf tandem_ops)

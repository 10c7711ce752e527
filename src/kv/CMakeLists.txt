tandem_library(kv tandem_model_file tandem_ops)

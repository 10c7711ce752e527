tandem_library(cache tandem_model)

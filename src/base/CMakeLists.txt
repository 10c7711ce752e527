tandem_library(base)

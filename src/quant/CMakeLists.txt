tandem_library(quant)

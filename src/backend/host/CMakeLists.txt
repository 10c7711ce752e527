tandem_library(host tandem_backend)

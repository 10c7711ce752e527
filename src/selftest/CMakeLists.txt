tandem_library(selftest tandem_cpu tandem_reference tandem_gguf)
if(NOT TANDEM_SANITIZE)
  # Making inputs is not worth the time that full optimisation takes.
  target_compile_options(tandem_selftest PRIVATE -O1)
endif()

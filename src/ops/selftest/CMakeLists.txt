tandem_library(selftest tandem_cpu tandem_reference tandem_gguf)
tandem_family_sources(tandem_selftest cases/*.cpp)
if(NOT TANDEM_SANITIZE)
  # Making inputs is not worth the time that full optimisation takes.
  target_compile_options(tandem_selftest PRIVATE -O1)
endif()

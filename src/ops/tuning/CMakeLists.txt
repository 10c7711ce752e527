tandem_library(tuning tandem_profiles tandem_selftest)
if(NOT TANDEM_SANITIZE)
  # None of it runs in a step.
  target_compile_options(tandem_tuning PRIVATE -O1)
endif()

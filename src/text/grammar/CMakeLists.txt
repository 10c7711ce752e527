tandem_library(grammar tandem_base)

# Nearly all of this code runs once a request, and the mask's loop is no faster at a higher level.
if(NOT TANDEM_SANITIZE)
  target_compile_options(tandem_grammar PRIVATE -O1)
endif()

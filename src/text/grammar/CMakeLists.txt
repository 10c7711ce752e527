tandem_library(grammar tandem_text)

# Nearly all of this runs once a request, and the mask's one loop gains nothing from more.
if(NOT TANDEM_SANITIZE)
  target_compile_options(tandem_grammar PRIVATE -O1)
endif()

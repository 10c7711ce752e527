tandem_library(devices tandem_cpu ${CMAKE_DL_LIBS})

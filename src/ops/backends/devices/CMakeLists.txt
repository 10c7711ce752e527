tandem_library(devices tandem_cpu tandem_gpu_sizes ${CMAKE_DL_LIBS})

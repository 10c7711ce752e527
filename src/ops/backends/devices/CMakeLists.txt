tandem_library(devices tandem_cpu tandem_gpu_sizes tandem_gpu_interface ${CMAKE_DL_LIBS})

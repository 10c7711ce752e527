tandem_test(hardware tandem_engine)
if(TARGET tandem_cuda)
  add_dependencies(hardware_test tandem_cuda)
endif()

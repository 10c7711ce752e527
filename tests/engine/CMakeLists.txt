tandem_test(engine tandem_engine)
# The tests' own code is a negligible part of their running time, and optimising it doubles the time to compile.
target_compile_options(engine_test PRIVATE -O0)
if(TARGET tandem_cuda)
  add_dependencies(engine_test tandem_cuda)
endif()

find_package(benchmark REQUIRED)

add_executable(cpu_benchmarks cpu_kernels.cpp)
target_link_libraries(cpu_benchmarks PRIVATE tandem_devices tandem_selftest benchmark::benchmark)
set_target_properties(cpu_benchmarks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# All timed code is in the libraries, so this file needs no optimisation.
target_compile_options(cpu_benchmarks PRIVATE -O0)

# The test checks only that the cases run. No test looks at a time.
add_test(NAME Benchmarks.Run COMMAND cpu_benchmarks --benchmark_filter=/rows:1/ --benchmark_min_time=0)
set_tests_properties(Benchmarks.Run PROPERTIES PASS_REGULAR_EXPRESSION "experts/.*/rows:1/.*bytes_per_second"
                                               FAIL_REGULAR_EXPRESSION "ERROR OCCURRED")

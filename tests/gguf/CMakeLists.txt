find_package(rapidcheck REQUIRED)
tandem_test(gguf tandem_gguf rapidcheck)

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
tandem_test_program(model_file
  SOURCES codebooks_test.cpp config_test.cpp drafter_test.cpp tensors_test.cpp synthetic_test.cpp
  LIBRARIES tandem_model_file tandem_synthetic OpenSSL::Crypto)

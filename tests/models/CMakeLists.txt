find_package(OpenSSL REQUIRED COMPONENTS Crypto)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
tandem_test_program(models SOURCES ${sources} LIBRARIES tandem_models OpenSSL::Crypto)

tandem_library(hub tandem_gguf)
# Its time goes to the network, the disk and OpenSSL.
target_compile_options(tandem_hub PRIVATE -O0)

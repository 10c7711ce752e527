tandem_library(hub tandem_safetensors)
# Its time goes to the network, the disk and OpenSSL.
target_compile_options(tandem_hub PRIVATE -O0)

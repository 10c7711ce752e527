# Only libcurl's header is used here. The library brings some thirty others, so it is loaded when a download starts.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)

tandem_library(hub tandem_gguf ${CMAKE_DL_LIBS})
target_include_directories(tandem_hub SYSTEM PRIVATE ${CURL_INCLUDE_DIR})
# Its time goes to the network, the disk and OpenSSL.
target_compile_options(tandem_hub PRIVATE -O0)

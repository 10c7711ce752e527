# Only the program writes to standard error, so the shared library and the GPU modules do not link this.
find_package(spdlog 1.9 REQUIRED)

tandem_library(log tandem_base spdlog::spdlog)

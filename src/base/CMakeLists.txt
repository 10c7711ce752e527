find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

tandem_library(base OpenSSL::Crypto)
# The GPU modules link this library too, and need no hashes.
set_source_files_properties(sha256.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

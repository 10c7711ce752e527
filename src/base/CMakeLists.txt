find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

tandem_library(base OpenSSL::Crypto)
# The GPU modules link this library too, and need no hashes.
set_source_files_properties(sha256.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# A library of its own, so that a new commit relinks only what shows it.
set(version_source ${CMAKE_CURRENT_BINARY_DIR}/version.cpp)
add_custom_target(write_version BYPRODUCTS ${version_source} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${version_source} -DVERSION=${PROJECT_VERSION}
          "-DCOMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" -DKIND=${CMAKE_BUILD_TYPE}
          -P ${PROJECT_SOURCE_DIR}/cmake/WriteVersion.cmake)
add_library(tandem_version STATIC ${version_source})
target_link_libraries(tandem_version PUBLIC tandem_headers)
set_target_properties(tandem_version PROPERTIES UNITY_BUILD OFF)

find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(nlohmann_json 3.10 REQUIRED)
# Only headers are used of these two: RapidJSON's Unicode decoder, and libcurl's declarations. libcurl brings some thirty
# other libraries, so it is loaded by the first request.
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/encodedstream.h REQUIRED)
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)

add_subdirectory(log)

tandem_library(base OpenSSL::Crypto nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_include_directories(tandem_base SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR} ${CURL_INCLUDE_DIR})
# The GPU modules link this library too. They need no hashes, JSON or HTTP, so those are objects of their own.
set_target_properties(tandem_base PROPERTIES UNITY_BUILD_MODE GROUP)
set_source_files_properties(format.cpp program.cpp PROPERTIES UNITY_GROUP common)
set_source_files_properties(atomic_file.cpp environment.cpp file.cpp http.cpp read.cpp PROPERTIES UNITY_GROUP io)
set_source_files_properties(json.cpp json_field.cpp json_file.cpp json_writer.cpp PROPERTIES UNITY_GROUP json)
set_source_files_properties(guarded_mapping.cpp watched_file.cpp PROPERTIES UNITY_GROUP watched)

# The version is a library of its own, so that a new commit relinks only the targets that print it.
set(version_source ${CMAKE_CURRENT_BINARY_DIR}/version.cpp)
add_custom_target(write_version BYPRODUCTS ${version_source} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${version_source} -DVERSION=${PROJECT_VERSION}
          "-DCOMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}" -DKIND=${CMAKE_BUILD_TYPE}
          -P ${PROJECT_SOURCE_DIR}/cmake/WriteVersion.cmake)
add_library(tandem_version STATIC ${version_source})
target_link_libraries(tandem_version PUBLIC tandem_headers)
set_target_properties(tandem_version PROPERTIES UNITY_BUILD OFF)

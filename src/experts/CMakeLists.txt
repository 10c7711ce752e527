find_package(PkgConfig REQUIRED)
pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing)
# Only UCX's declarations are used here. The library is loaded by the first connection.
find_path(UCX_INCLUDE_DIR ucp/api/ucp.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tandem_experts STATIC ${sources})
target_link_libraries(tandem_experts PUBLIC tandem_headers tandem_cpu tandem_gguf PRIVATE PkgConfig::liburing)
target_include_directories(tandem_experts SYSTEM PRIVATE ${UCX_INCLUDE_DIR})
target_compile_definitions(tandem_experts PRIVATE TANDEM_RELEASE="${PROJECT_VERSION}")

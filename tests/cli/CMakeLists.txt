find_package(nlohmann_json 3.10 REQUIRED)

tandem_test(cli tandem_synthetic nlohmann_json::nlohmann_json util)
# The time goes to the program under test, so optimising these would only slow the build.
target_compile_options(cli_test PRIVATE -O0)
add_dependencies(cli_test program)

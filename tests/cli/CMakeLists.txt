find_package(nlohmann_json 3.10 REQUIRED)

tandem_test(cli tandem_models nlohmann_json::nlohmann_json util)
add_dependencies(cli_test program)

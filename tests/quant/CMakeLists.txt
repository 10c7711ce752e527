find_package(nlohmann_json 3.10 REQUIRED)

tandem_test(quant tandem_quant tandem_gguf nlohmann_json::nlohmann_json)

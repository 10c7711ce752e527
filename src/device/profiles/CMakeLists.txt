find_package(nlohmann_json 3.10 REQUIRED)

tandem_library(profiles tandem_text nlohmann_json::nlohmann_json)

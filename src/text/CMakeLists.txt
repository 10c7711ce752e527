find_package(nlohmann_json 3.10 REQUIRED)

tandem_library(text tandem_base tandem_gguf nlohmann_json::nlohmann_json)

add_subdirectory(grammar)

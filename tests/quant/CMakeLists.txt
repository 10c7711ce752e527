find_package(nlohmann_json 3.10 REQUIRED)

tandem_test(quant tandem_quant tandem_gguf nlohmann_json::nlohmann_json)

# For tests/python/test_quant.py.
add_executable(dequantise_blocks dump/dequantise_blocks.cpp)
target_link_libraries(dequantise_blocks PRIVATE tandem_quant tandem_gguf)
set_target_properties(dequantise_blocks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

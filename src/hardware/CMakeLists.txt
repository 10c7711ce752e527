find_package(nlohmann_json 3.10 REQUIRED)

tandem_library(hardware tandem_devices tandem_gpu_sizes tandem_selftest tandem_text nlohmann_json::nlohmann_json)
if(NOT TANDEM_SANITIZE)
  # None of it runs in a step.
  target_compile_options(tandem_hardware PRIVATE -O1)
endif()

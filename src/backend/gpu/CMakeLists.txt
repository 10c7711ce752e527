add_library(tandem_gpu_sizes STATIC sizes.cpp)
target_link_libraries(tandem_gpu_sizes PUBLIC tandem_backend tandem_gguf)

if(NOT TANDEM_CUDA)
  return()
endif()

# Parsing the vendor's headers takes longer than most kernels do, so there are two units: the kernels that depend on the
# weight types, and the others.
file(GLOB weight_kernels CONFIGURE_DEPENDS kernels/*.cu)
set(step_kernels ${weight_kernels})
set(step_names "/(attend|handover|measure|mix_streams|route|sample|select_keys|store_keys)\\.cu$")
list(FILTER step_kernels INCLUDE REGEX ${step_names})
list(FILTER weight_kernels EXCLUDE REGEX ${step_names})
foreach(unit step_kernels weight_kernels)
  list(JOIN ${unit} "\"\n#include \"" includes)
  file(CONFIGURE OUTPUT ${unit}.cu CONTENT "#include \"${includes}\"\n")
  list(APPEND kernel_units ${CMAKE_CURRENT_BINARY_DIR}/${unit}.cu)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS gpu_backend.cpp loader.cpp cuda/*.cpp)
add_library(tandem_cuda MODULE ${sources} ${kernel_units})
target_link_libraries(tandem_cuda PRIVATE tandem_gpu_sizes ${CMAKE_DL_LIBS})
target_include_directories(tandem_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(tandem_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr>")
set_target_properties(tandem_cuda PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden UNITY_BUILD OFF)

add_library(tandem_gpu_sizes STATIC sizes.cpp)
tandem_family_sources(tandem_gpu_sizes gpu/sizes.cpp)
target_link_libraries(tandem_gpu_sizes PUBLIC tandem_ops tandem_gguf)

# The program and each module carry a digest of the sources that they share, so that a module of another build is refused.
set(shared_folders src/base src/device src/formats/gguf src/formats/quant src/ops include/tandem/base include/tandem/gguf)
list(TRANSFORM shared_folders REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/*" OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE shared_sources CONFIGURE_DEPENDS ${patterns})
set(digest ${CMAKE_CURRENT_BINARY_DIR}/interface_digest)
set(digest_script ${PROJECT_SOURCE_DIR}/cmake/WriteInterfaceDigest.cmake)
file(CONFIGURE OUTPUT ${digest}.txt CONTENT "${shared_sources}")
add_custom_command(OUTPUT ${digest}.cpp DEPENDS ${digest_script} ${digest}.txt ${shared_sources} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DLIST=${digest}.txt -DOUTPUT=${digest}.cpp -P ${digest_script})
add_library(tandem_gpu_interface STATIC ${digest}.cpp)
set_target_properties(tandem_gpu_interface PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

if(NOT TANDEM_CUDA AND NOT TANDEM_HIP)
  return()
endif()

# What knows no vendor is compiled once for all modules.
add_library(tandem_gpu_host OBJECT gpu_backend.cpp loader.cpp dependent_launch.cpp
                                   ${PROJECT_SOURCE_DIR}/src/device/gpu/uploader.cpp)
tandem_family_sources(tandem_gpu_host gpu/family.cpp)
target_link_libraries(tandem_gpu_host PUBLIC tandem_gpu_sizes)
set_target_properties(tandem_gpu_host PROPERTIES CXX_VISIBILITY_PRESET hidden)

# tandem_kernel_unit(NAME FILES...): NAME.cu in the current build folder, which includes the files.
function(tandem_kernel_unit name)
  list(JOIN ARGN "\"\n#include \"" includes)
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "#include \"${includes}\"\n")
endfunction()

# tandem_gpu_module(NAME VENDOR FILES...): VENDOR is the folder whose runtime it uses.
function(tandem_gpu_module name vendor)
  set(gpu ${PROJECT_SOURCE_DIR}/src/device/gpu)
  add_library(${name} MODULE ${gpu}/runtime.cpp ${gpu}/${vendor}/vendor.cpp ${ARGN})
  target_link_libraries(${name} PRIVATE tandem_gpu_host tandem_gpu_interface ${CMAKE_DL_LIBS})
  target_include_directories(${name} PRIVATE ${gpu}/${vendor})
  set_target_properties(${name} PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
  target_link_options(${name} PRIVATE LINKER:--no-undefined)
  if(vendor STREQUAL cuda)
    target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
    target_compile_options(${name} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr>")
  endif()
endfunction()

# Parsing the vendor's headers takes longer than most kernels do, so there are two units: the kernels that depend on the
# weight types, and the others.
tandem_family_files(weight_kernels gpu/*.cu)
file(GLOB step_kernels CONFIGURE_DEPENDS *.cu)
list(APPEND step_kernels ${weight_kernels})
set(weight_names "/(elementwise|gemm[a-z_]*|gemv[a-z_]*|multiply|product_in_lanes|repack|restore|run_experts)\\.cu$")
list(FILTER weight_kernels INCLUDE REGEX ${weight_names})
list(FILTER step_kernels EXCLUDE REGEX ${weight_names})
tandem_kernel_unit(weight_kernels ${weight_kernels})
tandem_kernel_unit(step_kernels ${step_kernels})
tandem_kernel_unit(amd_step_kernels ${step_kernels} ${ops_folder}/core/gpu/hip/half_gemm.cu)
set(units ${CMAKE_CURRENT_BINARY_DIR})

if(TANDEM_CUDA)
  tandem_gpu_module(tandem_cuda cuda ${ops_folder}/core/gpu/cuda/library_gemm.cpp
                    ${units}/weight_kernels.cu ${units}/step_kernels.cu)
endif()

if(TANDEM_HIP)
  # The check has another name and folder, so that nothing installs, bundles or loads it.
  if(TANDEM_HIP_IS_CHECK)
    set(module hip_compile_check)
  else()
    set(module tandem_hip)
  endif()
  tandem_gpu_module(${module} hip)
  tandem_hip_sources(${module} ${units}/weight_kernels.cu ${units}/amd_step_kernels.cu)
  list(JOIN hip_architectures , listed)
  target_compile_definitions(${module} PRIVATE __HIP_PLATFORM_AMD__ TANDEM_HIP_ARCHITECTURES="${listed}")
  target_include_directories(${module} SYSTEM PRIVATE ${hip_include})
  target_link_libraries(${module} PRIVATE ${hip_library})
  set_target_properties(${module} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

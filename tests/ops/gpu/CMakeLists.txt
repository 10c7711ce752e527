# The target `twins`: the kernel bodies that AMD runs, built for CUDA over a model of AMD's instructions. Each lands in
# twins/ARCHITECTURE/ under the CUDA module's name, so a program copied there runs it. They are not built by default.
if(TANDEM_CUDA)
  add_custom_target(twins)
  set(units ${PROJECT_BINARY_DIR}/src/ops/backends/gpu)
  set(architectures gfx1151 gfx1201)
  set(generations Rdna3 Rdna4)
  foreach(architecture generation IN ZIP_LISTS architectures generations)
    set(twin twin_${architecture})
    tandem_gpu_module(${twin} cuda ${units}/weight_kernels.cu ${units}/amd_step_kernels.cu)
    target_include_directories(${twin} BEFORE PRIVATE twin ${PROJECT_SOURCE_DIR}/tests)
    target_compile_definitions(${twin} PRIVATE TANDEM_TWIN_OF="${architecture}" TANDEM_TWIN_GENERATION=${generation})
    set_target_properties(${twin} PROPERTIES EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF
                                             OUTPUT_NAME tandem_cuda
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/twins/${architecture})
    add_dependencies(twins ${twin})
  endforeach()
endif()

set(arguments "")
if(TANDEM_HIP)
  set(arguments $<TARGET_FILE:$<IF:$<BOOL:${TANDEM_HIP_IS_CHECK}>,hip_compile_check,tandem_hip>>
                ${hip_compiler} ${hip_architectures})
endif()
add_test(NAME HipModule.HasItsInstructionsAndDoesNotSpill
         COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/check_hip_module.py ${arguments})
set_tests_properties(HipModule.HasItsInstructionsAndDoesNotSpill PROPERTIES LABELS hip SKIP_RETURN_CODE 77)

foreach(instruction_set avx2 avx_vnni avx512 neon i8mm)
  if(TARGET tandem_cpu_${instruction_set} AND CMAKE_BUILD_TYPE STREQUAL Release)
    add_test(NAME KernelObjects.ShareNoCode/${instruction_set} COMMAND_EXPAND_LISTS
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.sh ${instruction_set}
                     $<TARGET_OBJECTS:tandem_cpu_${instruction_set}>)
  endif()
endforeach()
if(TARGET tandem_cpu_avx_vnni AND CMAKE_BUILD_TYPE STREQUAL Release)
  add_test(NAME KernelObjects.NeedNoAvx512/avx_vnni COMMAND_EXPAND_LISTS
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_encodings.sh $<TARGET_OBJECTS:tandem_cpu_avx_vnni>)
endif()

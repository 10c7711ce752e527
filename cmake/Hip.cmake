# Finds ROCm. Afterwards TANDEM_HIP says whether the module is built, and TANDEM_HIP_IS_CHECK whether that is only to see
# it compile, against a runtime that is too old to run it.
#
# The kernels are compiled by a plain command. CMake's own HIP language needs a package file that distributions lack.

set(TANDEM_ROCM "" CACHE PATH "The folder of ROCm, if it is not found")
set(TANDEM_HIP_ARCHITECTURES "" CACHE STRING "The AMD GPUs to build for; by default gfx1100;gfx1151;gfx1201")
option(TANDEM_HIP_CHECK "Without ROCm, compile the HIP module against an older HIP, and never use it" OFF)

# Why the module cannot be built, or nothing. Sets hip_compiler, hip_include, hip_library and hip_flags.
macro(tandem_find_hip obstacle)
  if(TANDEM_ROCM)
    set(search PATHS ${TANDEM_ROCM} NO_DEFAULT_PATH NO_CACHE)
  else()
    set(search HINTS ENV ROCM_PATH /opt/rocm NO_CACHE)
  endif()
  find_path(hip_include hip/hip_version.h PATH_SUFFIXES include ${search})
  find_library(hip_library amdhip64 PATH_SUFFIXES lib lib64 lib/${CMAKE_LIBRARY_ARCHITECTURE} ${search})
  if(hip_include AND hip_library)
    file(STRINGS ${hip_include}/hip/hip_version.h hip_version REGEX "define HIP_VERSION_M(AJ|IN)OR")
    string(REGEX MATCHALL "[0-9]+" hip_version "${hip_version}")
    list(JOIN hip_version . hip_version)
    get_filename_component(rocm ${hip_include}/.. ABSOLUTE)
    # AMD's packages have a clang of their own, and distributions use theirs.
    find_program(hip_compiler clang++ PATHS ${rocm}/lib/llvm/bin ${rocm}/llvm/bin NO_DEFAULT_PATH NO_CACHE)
    find_path(hip_bitcode ockl.bc PATHS ${rocm}/amdgcn/bitcode ${rocm}/lib/amdgcn/bitcode NO_DEFAULT_PATH NO_CACHE)
    set(hip_flags -x hip -std=c++20 --rocm-path=${rocm})
    if(NOT rocm STREQUAL /usr)
      list(APPEND hip_flags -isystem ${hip_include})
    endif()
    if(hip_version VERSION_LESS 6.3)
      set(TANDEM_HIP_IS_CHECK ON)
      find_program(hip_compiler clang++-19 NO_CACHE)
      list(APPEND hip_flags -nogpulib -include ${PROJECT_SOURCE_DIR}/src/device/gpu/hip/compile_check.h)
    elseif(hip_bitcode)
      list(APPEND hip_flags --rocm-device-lib-path=${hip_bitcode})
    endif()
    find_program(hip_compiler NAMES amdclang++ clang++-22 clang++-21 clang++-20 clang++-19 clang++ NO_CACHE)
  endif()

  if(NOT hip_include OR NOT hip_library)
    set(${obstacle} "ROCm was not found")
  elseif(TANDEM_HIP_IS_CHECK AND NOT TANDEM_HIP_CHECK)
    set(${obstacle} "HIP ${hip_version} is too old; ROCm 6.3 or later is needed")
  elseif(NOT hip_compiler)
    set(${obstacle} "${rocm} has no clang")
  elseif(NOT TANDEM_HIP_WORKS STREQUAL "${hip_compiler};${hip_flags}")
    # A ROCm that cannot compile a kernel must not stop the build.
    set(probe ${PROJECT_BINARY_DIR}/CMakeFiles/hip_probe.hip)
    file(WRITE ${probe} "#include <hip/hip_runtime.h>\n#include <span>\n__global__ void probe() { __syncthreads(); }\n")
    execute_process(COMMAND ${hip_compiler} ${hip_flags} -O1 --offload-arch=gfx1201 --offload-device-only -c ${probe}
                            -o ${probe}.o
                    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
    if(status EQUAL 0)
      set(TANDEM_HIP_WORKS "${hip_compiler};${hip_flags}" CACHE INTERNAL "")
    else()
      set(${obstacle} "${hip_compiler} cannot compile the module: ${errors}")
    endif()
  endif()
endmacro()

if(TANDEM_HIP)
  tandem_find_hip(hip_obstacle)
  if(hip_obstacle)
    # Most machines have no AMD GPU, and need not hear of it.
    if(EXISTS /dev/kfd OR TANDEM_ROCM OR DEFINED ENV{ROCM_PATH} OR (TANDEM_HIP_CHECK AND hip_include))
      message(NOTICE "Building without HIP: ${hip_obstacle}")
    endif()
    set(TANDEM_HIP OFF)
  endif()
endif()

if(TANDEM_HIP)
  if(TANDEM_HIP_ARCHITECTURES)
    set(hip_architectures ${TANDEM_HIP_ARCHITECTURES})
  elseif(TANDEM_HIP_IS_CHECK)
    set(hip_architectures gfx1151 gfx1201)
  else()
    set(hip_architectures gfx1100 gfx1151 gfx1201)
  endif()
  foreach(architecture IN LISTS hip_architectures)
    if(NOT architecture MATCHES "^gfx(11|120)[0-9]+$")
      message(FATAL_ERROR "The HIP kernels are for RDNA 3 and 4 (gfx11xx and gfx120x), not ${architecture}")
    endif()
    list(APPEND hip_flags --offload-arch=${architecture})
  endforeach()
  message(STATUS "HIP ${hip_version} with ${hip_compiler}, for the architectures ${hip_architectures}")
  # The arithmetic of docs/arithmetic.md, whatever this compiler's defaults are.
  list(APPEND hip_flags -O3 -fPIC -fvisibility=hidden -mno-wavefrontsize64 -ffp-contract=off -fno-math-errno
       -fhip-fp32-correctly-rounded-divide-sqrt -fno-gpu-flush-denormals-to-zero -Wall
       -Wno-pass-failed)  # a loop that stays rolled matters only if it spills, which a test checks
  if(TANDEM_WERROR)
    list(APPEND hip_flags -Werror)
  endif()
endif()

# tandem_hip_sources(TARGET FILES...): compiles the files as HIP, and links them into the target.
function(tandem_hip_sources target)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source STEM name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.hip.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d COMMENT "Building HIP object ${name}.hip.o"
                       COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${hip_compiler} ${hip_flags} -I${PROJECT_SOURCE_DIR}/src
                               -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src/device/gpu/hip
                               -MD -MF ${object}.d -c ${source} -o ${object}
                       VERBATIM)
    target_sources(${target} PRIVATE ${object})
  endforeach()
endfunction()

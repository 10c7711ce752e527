tandem_library(cpu tandem_host tandem_device)
tandem_family_sources(tandem_cpu cpu/*.cpp)

set(unwatched "")
if(TANDEM_SANITIZE)
  file(READ /proc/cpuinfo processor)
  if(NOT processor MATCHES " avx512_vnni")
    list(APPEND unwatched avx512)
  endif()
  if(NOT processor MATCHES " avx_vnni")
    list(APPEND unwatched avx_vnni)
  endif()
  if(processor MATCHES " avx2| asimddp")
    list(APPEND unwatched portable)
  endif()
endif()

# One build of every family's cpu/kernels/, with the compiler options of an instruction set.
function(tandem_cpu_kernels name)
  add_library(tandem_cpu_${name} OBJECT)
  tandem_family_sources(tandem_cpu_${name} cpu/kernels/*.cpp)
  target_link_libraries(tandem_cpu_${name} PRIVATE tandem_headers)
  # Float exceptions are never read. Saying so changes no value, and lets loops with comparisons be vectorised.
  target_compile_options(tandem_cpu_${name} PRIVATE -fno-trapping-math ${ARGN})
  # A sanitizer has nothing to find in kernels that its tests do not run.
  if(TANDEM_SANITIZE AND name IN_LIST unwatched)
    target_compile_options(tandem_cpu_${name} PRIVATE -fno-sanitize=all -g0)
  else()
    tandem_optimise_sanitized(tandem_cpu_${name})
    if(TANDEM_SANITIZE STREQUAL "address,undefined")
      # These checks would keep a tile's sums out of registers. ASan still checks every access to memory.
      target_compile_options(tandem_cpu_${name} PRIVATE -O2 -fno-sanitize-address-use-after-scope
                                                        -fno-sanitize=null,pointer-overflow,object-size,alignment)
    endif()
  endif()
  target_sources(tandem_cpu PRIVATE $<TARGET_OBJECTS:tandem_cpu_${name}>)
endfunction()

tandem_cpu_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c -DTANDEM_KERNELS_X86)
  tandem_cpu_kernels(avx2 -DTANDEM_KERNELS_AVX2 ${avx2})
  tandem_cpu_kernels(avx_vnni -DTANDEM_KERNELS_AVX_VNNI ${avx2} -mavxvnni -mgfni)
  tandem_cpu_kernels(avx512 -DTANDEM_KERNELS_AVX512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni
                     -mavx512vbmi -mgfni -mprefer-vector-width=512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  tandem_cpu_kernels(neon -DTANDEM_KERNELS_NEON -march=armv8.2-a+dotprod)
  tandem_cpu_kernels(i8mm -DTANDEM_KERNELS_I8MM -march=armv8.2-a+dotprod+i8mm)
endif()

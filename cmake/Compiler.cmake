set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The library exports only what include/tandem marks with TANDEM_API.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE})
endif()

# Contraction would let the compiler choose where a * b + c is fused, and with that the bits of the answer.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-Wall;-Wextra;-Wshadow>")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  # A char is unsigned on ARM, and GCC notes each function whose calling convention it corrected in version 10.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fsigned-char;-Wno-psabi>" $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-fsigned-char>)
endif()
if(TANDEM_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()

if(TANDEM_SANITIZE)
  # Instrumented code is slow to optimise, so only the targets that do the arithmetic ask for that.
  add_compile_options(-O0 -g1 -fno-omit-frame-pointer -fsanitize=${TANDEM_SANITIZE} -fno-sanitize-recover=all)
  if(TANDEM_SANITIZE MATCHES fuzzer)
    add_compile_options(-O1 -Wno-deprecated-declarations)  # Clang warns of libstdc++ 12's own
  endif()
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${TANDEM_SANITIZE})
endif()

# A copied program finds its modules beside it and bundled libraries in lib/. RPATH, unlike RUNPATH, also serves the
# libraries that those libraries need.
set(CMAKE_BUILD_RPATH "$ORIGIN;$ORIGIN/lib")
add_link_options(LINKER:--disable-new-dtags)

#!/usr/bin/env bash
# check_symbols.sh NAMESPACE OBJECTS...: code built for one instruction set may share no function with other objects.
set -euo pipefail

symbols=$(nm --demangle --defined-only "${@:2}")
grep -q " T .*::$1::multiply_quantised(" <<<"$symbols"
if grep -E ' W |_GLOBAL__sub_I' <<<"$symbols" | grep -v "::$1::"; then exit 1; fi

#!/usr/bin/env bash
# check_encodings.sh OBJECTS...: the AVX-VNNI kernels may have no instruction in AVX-512's encoding, which begins with
# the byte 62. The assembler prefers that one for VNNI, and a test on a processor that has both would not notice.
set -euo pipefail

code=$(objdump --disassemble --wide "$@")
grep -q vpdpbusd <<<"$code"
if grep -m 5 -P '^ *[0-9a-f]+:\t62 ' <<<"$code"; then exit 1; fi

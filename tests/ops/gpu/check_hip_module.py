"""Checks the linked HIP module without a GPU: check_hip_module.py MODULE CLANG ARCHITECTURE...

The compiler reports each kernel's registers, spills and shared memory in the notes of its code object.
"""

import re
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

SKIPPED = 77
BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
# These run once, when a type is first used.
COLD = re.compile("write_probes|read_probes")
DOT, INT8, HALF, BFLOAT = (
    "v_dot4_i32_iu8",
    "v_wmma_i32_16x16x16_iu8",
    "v_wmma_f32_16x16x16_f16",
    "v_wmma_f32_16x16x16_bf16",
)
# Some kernel of each name must have each of its instructions.
EXPECTED = {
    "tiled_gemv": [DOT, INT8, HALF, BFLOAT],
    "tiled_gemm": [INT8, HALF, BFLOAT],
    "attend_one_split": [HALF],
    "attend_all_splits": [HALF],
    "gqa_split_kv": [HALF],
    "gqa_flash_attention": [HALF],
    "score_keys": [BFLOAT],
    "multiply_half_rows": [HALF],
}


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def code_objects(module, architecture):
    """One for each unit of kernels."""
    for match in re.finditer(BUNDLE, module):
        (count,) = struct.unpack_from("<Q", module, match.end())
        place = match.end() + 8
        for _ in range(count):
            offset, size, name_size = struct.unpack_from("<QQQ", module, place)
            place += 24 + name_size
            if module[place - name_size : place].endswith(architecture.encode()):
                yield module[match.start() + offset :][:size]


def kernels_in(path, tools):
    """Each kernel's report, and its instructions as `code`."""
    listing = output_of(tools["llvm-objdump"], "--disassemble", "--no-leading-addr", path)
    code = dict(re.findall(r"^<(\w+)>:\n((?:.+\n)*)", listing, re.MULTILINE))
    for entry in output_of(tools["llvm-readelf"], "--notes", path).split("\n  - .")[1:]:
        report = dict(re.findall(r"^    \.(\w+): +(\S+)$", entry, re.MULTILINE))
        yield report | {"code": code[report["name"]]}


def faults_of(kernels):
    for kernel in kernels:
        name = kernel["name"]
        # Scalar registers spill into vector ones, which is no access to memory.
        spilled, stack = int(kernel["vgpr_spill_count"]), int(kernel["private_segment_fixed_size"])
        if (spilled > 0 or stack > 0) and not COLD.search(name):
            yield f"{name} spills {spilled} registers and has {stack} bytes of scratch memory"
        if kernel["wavefront_size"] != "32":
            yield f"{name} has waves of {kernel['wavefront_size']}"
    for name, instructions in EXPECTED.items():
        for instruction in instructions:
            if not any(name in kernel["name"] and instruction in kernel["code"] for kernel in kernels):
                yield f"no {name} has {instruction}"


def main():
    if len(sys.argv) < 4:
        print("skipped: the HIP module is not built")
        return SKIPPED
    module, clang, *architectures = sys.argv[1:]
    tools = {name: output_of(clang, f"-print-prog-name={name}").strip() for name in ("llvm-objdump", "llvm-readelf")}
    faults = []
    for architecture in architectures:
        kernels = []
        for code_object in code_objects(Path(module).read_bytes(), architecture):
            with tempfile.NamedTemporaryFile() as file:
                Path(file.name).write_bytes(code_object)
                kernels += kernels_in(file.name, tools)
        most = max((int(kernel["vgpr_count"]) for kernel in kernels), default=0)
        counts = ", ".join(f"{sum(k['code'].count(i) for k in kernels)} {i}" for i in (DOT, INT8, HALF, BFLOAT))
        print(f"{architecture}: {len(kernels)} kernels of at most {most} registers; {counts}")
        faults += [f"{architecture}: {fault}" for fault in faults_of(kernels)]
    print("\n".join(faults))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

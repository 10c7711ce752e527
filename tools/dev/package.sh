#!/usr/bin/env bash
# ./dev package: a .deb and a tarball, for the release of Debian or Ubuntu that builds them.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/../..")
# shellcheck source=tools/dev/common.sh
source "$root/tools/dev/common.sh"

# Compute capability 12.0 needs CUDA 12.8, and 12.1 CUDA 12.9. With an older one, those cards compile the PTX of 9.0.
architectures=80,86,89,90
buildable=$(PATH=$PATH:/usr/local/cuda/bin "${CUDACXX:-nvcc}" --list-gpu-code 2>/dev/null || true)
if [[ $buildable == *sm_120* ]]; then architectures+=,120; fi
if [[ $buildable == *sm_121* && $(uname -m) == aarch64 ]]; then architectures+=,121; fi
if [[ $# == 3 && $2 == --arch ]]; then
    architectures=$3
    set -- "$1"
fi
[[ $# == 1 && $1 != -* && $architectures =~ ^[0-9]+[a-z]?(,[0-9]+[a-z]?)*$ ]] ||
    refuse "usage: ./dev package DIR [--arch LIST]"
mkdir -p -- "$1" || refuse "cannot create the folder $1"

install_packages dpkg-dev file
folder=$root/build/package
configure release -B "$folder" -DTANDEM_TESTS=OFF "-DCMAKE_CUDA_ARCHITECTURES=${architectures//,/;}"
build "$folder" all
rm -rf "$folder/packages"
cpack --config "$folder/CPackConfig.cmake" -B "$folder/packages" >&2
install -m 644 -t "$1" "$folder"/packages/*.{deb,tar.gz}
for package in "$folder"/packages/*.{deb,tar.gz}; do echo "$1/${package##*/}"; done

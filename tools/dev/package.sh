#!/usr/bin/env bash
# ./dev package: a .deb and a tarball, for the release of Debian or Ubuntu that builds them.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/../..")
# shellcheck source=tools/dev/common.sh
source "$root/tools/dev/common.sh"

architectures=80,90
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

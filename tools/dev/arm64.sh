#!/usr/bin/env bash
# arm64.sh build|release|full [CTEST OPTIONS]: cross-compiles into build/arm64, and runs the CPU's tests under qemu-user.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/../..")
# shellcheck source=tools/dev/common.sh
source "$root/tools/dev/common.sh"
folder=$root/build/arm64

# The system's own package lists and architectures stay as they are.
unpack_sysroot() {
    local libraries state=$folder/apt package
    mapfile -t libraries < <(printf '%s\n' "${build_packages[@]}" | grep -e '-dev$')
    [[ $(cat "$folder/sysroot/packages" 2>/dev/null) != "${libraries[*]}" ]] || return 0
    say "downloading the ARM64 libraries"
    rm -rf "$state" "$folder/sysroot" && mkdir -p "$state"/{lists,archives}/partial && touch "$state/status"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State=$state"
        -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" -o "APT::Sandbox::User=$(id -un)"
        -o Dir::Etc::Preferences=/dev/null)
    { "${apt[@]}" update && "${apt[@]}" install -y --download-only --no-install-recommends "${libraries[@]}"; } >&2 ||
        refuse "this system's apt sources have no arm64 packages; Debian's do"
    for package in "$state"/archives/*.deb; do dpkg-deb -x "$package" "$folder/sysroot"; done
    # An absolute link would lead to this machine's own library.
    find "$folder/sysroot" -type l -lname '/*' -exec sh -c 'ln -sfnr "$1$(readlink "$2")" "$2"' sh "$folder/sysroot" {} ';'
    rm -rf "$state"
    echo "${libraries[*]}" >"$folder/sysroot/packages"
}

install_packages g++-aarch64-linux-gnu qemu-user
unpack_sysroot
configure arm64
if [[ $1 == build ]]; then
    build "$folder" program
    exit
fi

configure release
build "$root/build/release" program
targets=(program {cpu,quant}_test)
if [[ $1 == full ]]; then targets+=(ops_test); fi
build "$folder" "${targets[@]}"
cd "$root"
ctest --preset "arm64-$1" "${@:2}"

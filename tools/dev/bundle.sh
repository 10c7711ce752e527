#!/usr/bin/env bash
# ./dev bundle: a folder that runs on a bare Ubuntu 24.04 with an NVIDIA driver and CUDA 13, or with ROCm.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/../..")
release=$root/build/release
# shellcheck source=tools/dev/common.sh
source "$root/tools/dev/common.sh"

destination='' architectures=90 with_tests=false
while (($# > 0)); do
    case $1 in
        --tests) with_tests=true ;;
        --arch)
            [[ ${2:-} =~ ^[0-9]+[af]?(,[0-9]+[af]?)*$ ]] || refuse "--arch takes a list such as 80,90"
            architectures=${2//,/;}
            shift
            ;;
        -*) refuse "bundle has no option $1" ;;
        *)
            [[ -z $destination ]] || refuse "bundle takes one folder"
            destination=$1
            ;;
    esac
    shift
done
[[ -n $destination ]] || refuse "usage: ./dev bundle DIR [--tests] [--arch LIST]"
mkdir -p -- "$destination" || refuse "cannot create the folder $destination"
[[ ! $destination -ef $release ]] || refuse "the bundle cannot go into the build folder itself"

# Prints the libraries that the files need and the target machine lacks.
foreign_libraries() {
    local provided='^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda|cudart|cublas|cublasLt|nvidia-[a-z-]+)\.so'
    ldd "$@" | provided=$provided awk '$2 == "=>" && $3 ~ /^\// && $1 !~ ENVIRON["provided"] { print $3 }' | sort -u
}

# warn_if_newer PREFIX VERSION FILES...: a newer distribution's binaries can need more than the target's libraries have.
warn_if_newer() {
    local newest
    newest=$({
        echo "$1_$2"
        objdump -p "${@:3}" | grep -oE "\b$1_[0-9.]+" || true
    } | sort -V | tail -n 1)
    [[ $newest == "$1_$2" ]] || say "this bundle needs $newest, which Ubuntu 24.04 lacks; build it there or on Debian 12"
}

configure release
if $with_tests; then build "$release" all; else build "$release" tandem; fi
programs=("$release/tandem")
if $with_tests; then programs+=("$release"/*_test); fi

# The module has a build folder of its own, so that other architectures disturb nothing in build/release.
if grep -q '^CMAKE_CUDA_COMPILER:[A-Z]*=/' "$release/CMakeCache.txt"; then
    modules=$root/build/bundle-modules
    configure release -B "$modules" -DTANDEM_TESTS=OFF "-DCMAKE_CUDA_ARCHITECTURES=$architectures" \
        "-D$(grep '^CMAKE_CUDA_COMPILER:' "$release/CMakeCache.txt")"
    build "$modules" tandem_cuda
    programs+=("$modules/libtandem_cuda.so")
else
    say "there is no nvcc here, so this bundle has no CUDA module"
fi

# ldd does not list libcurl and UCX, which the program loads when it first needs them.
loaded_later=("$(pkg-config --variable=libdir libcurl)/libcurl.so.4" "$(pkg-config --variable=libdir ucx)/libucp.so.0")
mapfile -t libraries < <(foreign_libraries "${programs[@]}" "${loaded_later[@]}")
libraries+=("${loaded_later[@]}")
# ROCm's libraries are the target machine's own. The compile check has another name, so it is never taken.
if grep -q '^build tandem_hip:' "$release/build.ninja"; then
    build "$release" tandem_hip
    programs+=("$release/libtandem_hip.so")
fi
install -s -t "$destination" "${programs[@]}"
[[ $destination -ef $root ]] || install -D -m 644 -t "$destination/profiles" "$root"/profiles/*
[[ $destination -ef $root ]] || install -D -m 644 -t "$destination/models" "$root"/models/*.gguf
if $with_tests; then install -D -m 644 -t "$destination/mini_data" "$release"/mini_data/*; fi
if ((${#libraries[@]} > 0)); then install -D -m 644 -t "$destination/lib" "${libraries[@]}"; fi
[[ $destination -ef $root ]] || install -m 644 -t "$destination" "$root/LICENSE" "$root/NOTICE"
warn_if_newer GLIBC 2.39 "${programs[@]}" "${libraries[@]}"
warn_if_newer GLIBCXX 3.4.33 "${programs[@]}" "${libraries[@]}"
say "bundled $(du -sh "$destination" | cut -f 1) in $destination"

#!/usr/bin/env bash
# ./dev fuzz: runs libFuzzer targets under ASan and UBSan. Corpora and failing inputs stay in build/fuzz.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/../..")
# shellcheck source=tools/dev/common.sh
source "$root/tools/dev/common.sh"

seconds=600
if [[ ${1:-} == --seconds ]]; then
    seconds=${2:-}
    [[ $seconds =~ ^[1-9][0-9]*$ ]] || refuse "--seconds takes a whole number"
    shift 2
fi

install_packages clang-19 libclang-rt-19-dev
folder=$root/build/fuzz
configure fuzz
build "$folder" tandem_fuzz

mapfile -t known < <("$folder/tandem_fuzz")
if (($# == 0)); then set -- "${known[@]}"; fi
for target in "$@"; do
    [[ " ${known[*]} " == *" $target "* ]] || refuse "there is no target $target; choose from: ${known[*]}"
done
for target in "$@"; do
    mkdir -p "$folder/corpus/$target"
    "$folder/tandem_fuzz" "--target=$target" "$folder/corpus/$target" "-max_total_time=$seconds" -timeout=10 \
        -print_final_stats=1 "-artifact_prefix=$folder/$target-"
done

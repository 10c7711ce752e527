#!/usr/bin/env bash
# ./dev lint: every static check, on the given files or on all that git does not ignore. One failure hides no other.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/../..")
# shellcheck source=tools/dev/common.sh
source "$root/tools/dev/common.sh"

fix=false files=()
for argument in "$@"; do
    if [[ $argument == --fix ]]; then
        fix=true
    else
        [[ -f $argument ]] || refuse "$argument is neither a file nor an option of lint"
        files+=("$(realpath --relative-to "$root" -- "$argument")")
    fi
done
cd "$root"

install_packages git clang-tidy shellcheck python3-venv
# Formatters change their minds between versions, so these are pinned rather than the distribution's.
pinned=build/lint-tools
tools/dev/venv.sh $pinned tools/dev/requirements.txt

if ((${#files[@]} == 0)); then
    listing=$(git ls-files --cached --others --exclude-standard)
    while read -r file; do
        if [[ -f $file ]]; then files+=("$file"); fi
    done <<<"$listing"
fi

failed=()

# check NAME PATTERN COMMAND...: runs the command on the files whose paths match, if any do.
check() {
    local chosen
    mapfile -t chosen < <(printf '%s\n' "${files[@]}" | grep -P "$2")
    ((${#chosen[@]} > 0)) || return 0
    say "$1: ${#chosen[@]} files"
    "${@:3}" "${chosen[@]}" || failed+=("$1")
}

# A folder's sources are checked as the one unit that they are built as, and headers through those. The .cu files are
# left to nvcc, whose headers are too new for the distributions' clang.
tidy() {
    configure release -B build/lint -DTANDEM_HIP_CHECK=ON || return
    local file units
    mapfile -t units < <(find build/lint -name 'unity_*.cxx')
    for file in "$@"; do
        if grep -qF "\"file\": \"$root/$file\"" build/lint/compile_commands.json; then
            echo "$file"
        elif ! grep -lF "\"$root/$file\"" "${units[@]}"; then
            say "clang-tidy skips $file, which this machine does not build"
        fi
    done | sort -u | xargs -r -n 1 -P "$(nproc)" clang-tidy -p build/lint --config-file .clang-tidy --quiet 2>&1 |
        sed '/^[0-9]* warnings\? generated/d'
}

cpp='\.(h|cpp|cuh|cu)$' python='\.py$'
if $fix; then
    check "clang-format -i" "$cpp" $pinned/bin/clang-format -i
    check "ruff format" "$python" $pinned/bin/ruff format --quiet
fi
check clang-format "$cpp" $pinned/bin/clang-format --dry-run --Werror
check ruff "$python" $pinned/bin/ruff check --quiet
check "ruff format --diff" "$python" $pinned/bin/ruff format --quiet --diff
check mypy "^(?!tests/).*$python" $pinned/bin/mypy --strict
check shellcheck '\.sh$|^dev$|^\.ci/run$|^packaging/postinst$' shellcheck --external-sources
check clang-tidy '\.cpp$' tidy

if ((${#failed[@]} > 0)); then
    say "failed: $(printf '%s, ' "${failed[@]}" | sed 's/, $//')"
    exit 1
fi
say "lint is clean"

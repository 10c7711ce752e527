# shellcheck shell=bash
# What the commands of ./dev share. The caller sets `root`. Standard output is left to the program being run.
: "${root:?}"

build_packages=(
    g++ cmake ninja-build ccache pkg-config
    nlohmann-json3-dev libcli11-dev libfmt-dev libpcre2-dev libxxhash-dev libhwloc-dev libedit-dev libssl-dev
    liburing-dev libucx-dev
    libcurl4-openssl-dev rapidjson-dev libspdlog-dev libjs-markdown-it libjs-highlight.js
    libgtest-dev libgmock-dev libbenchmark-dev librapidcheck-dev libboost-dev python3 python3-venv
)

say() { echo "dev: $*" >&2; }

refuse() {
    say "$*"
    exit 2
}

# Without apt nothing is installed, and the step that needs a missing package names it.
install_packages() {
    command -v apt-get >/dev/null || return 0
    local missing=() as_root=() package
    for package in "$@"; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null || refuse "as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update >&2 || say "some package lists are out of date; trying with those at hand"
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
}

# configure PRESET [CMAKE OPTIONS]
configure() {
    install_packages "${build_packages[@]}"
    cmake -S "$root" --log-level=NOTICE --preset "$@" | sed '/^Preset CMake\|^  [A-Z_]*=\|^--\|^$/d' >&2
}

# build FOLDER TARGETS...
build() { cmake --build "$1" --target "${@:2}" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" </dev/null >&2; }

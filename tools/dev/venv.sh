#!/usr/bin/env bash
# venv.sh FOLDER REQUIREMENTS: makes FOLDER a Python environment with those packages, unless it is one already.
set -euo pipefail

if cmp -s "$2" "$1/installed.txt"; then exit 0; fi
python3 -m venv --clear "$1"
"$1/bin/pip" install --quiet --disable-pip-version-check --no-compile -r "$2"
cp "$2" "$1/installed.txt"

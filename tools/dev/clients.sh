#!/usr/bin/env bash
# ./dev test --clients: runs the real coding agents against the built server, in a network that has only loopback.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/dev/venv.sh build/test-tools tests/python/requirements.txt
tools/dev/venv.sh build/clients tests/clients/requirements.txt
exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh \
    build/test-tools/bin/pytest -c tests/python/pytest.ini tests/clients "$@"

#!/bin/sh
# Installs what `make test-clients` and the clients' linters need, on Debian, as root.
set -eu

missing=
command -v gcc >/dev/null || missing="$missing gcc libc6-dev"
command -v npm >/dev/null || missing="$missing npm"
python3 -c 'import ensurepip' 2>/dev/null || missing="$missing python3-venv"
if [ -n "$missing" ]; then
    apt-get update -qq
    # shellcheck disable=SC2086 # a list of packages
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi

# Debian has no micromamba, and its Go is too old for these clients.
for tool in go micromamba; do
    if ! command -v "$tool" >/dev/null; then
        echo "$tool is missing: see the end of docs/clients.md" >&2
        exit 1
    fi
done

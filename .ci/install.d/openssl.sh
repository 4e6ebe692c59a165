#!/bin/sh
# Installs the system's OpenSSL, which spares every build from compiling one, on Debian, as root.
set -eu

if ! { pkg-config --atleast-version=3 openssl && command -v openssl; } >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends libssl-dev openssl pkg-config
fi

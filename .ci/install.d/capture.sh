#!/bin/sh
# Installs what the tests of packet capture need, on Debian, as root.
set -eu

for tool in tcpdump setcap setpriv; do
    if ! command -v "$tool" >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends tcpdump libcap2-bin util-linux
        break
    fi
done

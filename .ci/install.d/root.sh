#!/bin/sh
# Installs what `make test-root` needs, on Debian, as root.
set -eu

for tool in ip nft iptables ip6tables unshare mount which; do
    if ! command -v "$tool" >/dev/null; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends iproute2 nftables iptables util-linux mount debianutils
        break
    fi
done

#!/bin/sh
# Installs what `make test` needs to run Apache Kafka, on Debian, as root.
set -eu

if ! { javac --release 17 -version && command -v mvn; } >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends default-jdk-headless maven
fi

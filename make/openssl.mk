# Cargo builds OpenSSL from source, so that the binary links statically, and that takes minutes for
# each profile. These targets use the system's OpenSSL 3 if it has one. OPENSSL_NO_VENDOR=0 doesn't.

OPENSSL_NO_VENDOR ?= $(shell pkg-config --atleast-version=3 openssl 2>/dev/null && echo 1 || echo 0)
export OPENSSL_NO_VENDOR := $(OPENSSL_NO_VENDOR)

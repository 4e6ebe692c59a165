#!/bin/sh
# A RUSTC_WRAPPER that gives libFuzzer the coverage of lagtap alone, on stable Rust. There is no
# sanitizer: the code under test has no `unsafe`, and overflow checks are on.
if [ "${CARGO_CRATE_NAME-}" = lagtap ]; then
    set -- "$@" -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4
    for feature in inline-8bit-counters pc-table trace-compares; do
        set -- "$@" "-Cllvm-args=-sanitizer-coverage-$feature"
    done
fi
exec "$@"

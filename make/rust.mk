.PHONY: lint-rust
lint-rust:
	cargo fmt --all --check
	cargo clippy --locked --all-targets --features internals -- -D warnings
	cargo clippy --locked --all-targets -p lagtap-e2e -- -D warnings

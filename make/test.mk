# Tests against real Apache Kafka, and the demo. tests/e2e/src/lib.rs lists the variables they read.

# These tests mostly wait for Kafka's timers, so many run at once even on two cores.
E2E_THREADS ?= 12
E2E = cargo test --locked -p lagtap-e2e

.PHONY: test test-unit test-broker test-faults e2e-binary need-rust need-java demo cluster lint-java

test: need-java test-unit test-broker test-faults ## Run the pure tests, then those on real Kafka

test-unit: need-rust
	cargo test --locked

test-broker: need-java e2e-binary ## Run the tests on a shared cluster; ONLY=name picks some
	$(E2E) --test broker -- --test-threads $(E2E_THREADS) $(ONLY)

test-faults: need-java e2e-binary ## Run the tests that disturb brokers or lagtap
	$(E2E) --test faults -- --test-threads 4 $(ONLY)

demo: e2e-binary ## Play four incidents through lagtap; ONCE=1 exits afterwards, MOCK=1 needs no Java
	@cargo run --locked -p lagtap-e2e --bin demo -- $(if $(ONCE),--once) $(if $(MOCK),--mock)

cluster: need-rust need-java ## Keep a test cluster running, for quicker test runs
	@cargo run --locked -p lagtap-e2e --bin cluster

lint-java: need-java
	mvn -B -q -f tests/java/pom.xml checkstyle:check

e2e-binary: need-rust
	cargo build --locked

need = @$(1) >/dev/null 2>&1 || { echo '$(2)' >&2; exit 1; }

need-rust:
	$(call need,command -v cargo,Rust is missing. Install it from https://rustup.rs)
	$(call need,command -v $(CC),A C compiler is missing. Install it with `apt install build-essential` or `xcode-select --install`)

need-java:
	$(call need,javac --release 17 -version,JDK 17 or later is missing. Install it with `apt install default-jdk-headless` or `brew install openjdk`)
	$(call need,command -v mvn,Maven is missing. Install it with `apt install maven` or `brew install maven`)

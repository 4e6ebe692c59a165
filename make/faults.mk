# The long run of tests/e2e/tests/faults. `make test-faults`, the short one, is in test.mk.

.PHONY: soak

soak: need-java e2e-binary ## Play random faults for 30 minutes; SOAK_MINUTES and SOAK_SEED vary it
	$(E2E) --test faults soak:: -- --ignored --nocapture

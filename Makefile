# Each area keeps its targets in make/. `make help` lists them.
.DEFAULT_GOAL := help
.NOTPARALLEL:

include $(wildcard make/*.mk)

LINTS := $(shell sed -n 's/^\(lint-[a-z]*\):.*/\1/p' make/*.mk)

.PHONY: help lint
help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' $(MAKEFILE_LIST) | sort | awk -F'|' '{ printf "  %-16s %s\n", $$1, $$2 }'

lint: $(LINTS) ## Run every formatter, linter and type checker

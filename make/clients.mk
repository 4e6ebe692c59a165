# The client programs in tests/clients, and their tests. All that is fetched or built goes to $(CLIENTS).

CLIENTS := $(CURDIR)/target/clients
# These tests mostly wait out --stall-after, and each runs two consumers.
CLIENT_THREADS ?= 10
OLD_LIBRDKAFKA := $(CLIENTS)/librdkafka
CLIENT_CFLAGS := -std=c17 -Wall -Wextra -Wpedantic -Werror -isystem $(OLD_LIBRDKAFKA)/include
NODE_TOOLS := $(CLIENTS)/node/node_modules/.bin
PYTHON_TOOLS := $(CLIENTS)/python/bin

.PHONY: test-clients clients-table client-programs lint-python lint-go lint-node lint-c lint-javaclients

test-clients: need-java e2e-binary client-programs ## Run every client, old and new, through lagtap
	$(E2E) --test clients -- --test-threads $(CLIENT_THREADS) $(ONLY)

clients-table: export UPDATE_CLIENTS_TABLE = 1
clients-table: test-clients ## The same, and rewrite the table in docs/clients.md

client-programs: $(addprefix $(CLIENTS)/,python/.done node/.done node/consume.js go/.done old-kafka/.done consume-c)

$(CLIENTS)/python/.done: tests/clients/python/requirements.txt
	python3 -m venv --clear $(@D)
	$(PYTHON_TOOLS)/pip install --quiet --disable-pip-version-check --no-deps -r $<
	touch $@

$(CLIENTS)/node/.done: tests/clients/node/package.json tests/clients/node/package-lock.json
	$(call need,command -v npm,Node.js and npm are missing. Install them with `apt install npm` or `brew install node`)
	mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && npm ci --silent --ignore-scripts --no-audit --no-fund
	touch $@

# Node and tsc look for packages beside the source.
$(CLIENTS)/node/%: tests/clients/node/%
	mkdir -p $(@D) && cp $< $@

$(CLIENTS)/go/.done: $(wildcard tests/clients/go/go.* tests/clients/go/*/*.go)
	$(call need,command -v go,Go is missing. Install it from https://go.dev/dl)
	go -C tests/clients/go build -buildvcs=false -o $(@D)/ ./...
	touch $@

$(CLIENTS)/old-kafka/.done: tests/clients/old-kafka/pom.xml
	rm -rf $(@D)
	mvn -B -q -f $< validate
	touch $@

$(OLD_LIBRDKAFKA)/.done: tests/clients/c/conda.txt
	$(call need,command -v micromamba,micromamba is missing. It installs the old librdkafka from conda-forge)
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(@D) --override-channels --channel conda-forge --file $<
	touch $@

$(CLIENTS)/consume-c: tests/clients/c/consume.c $(OLD_LIBRDKAFKA)/.done
	$(CC) $(CLIENT_CFLAGS) $< -o $@ -L$(OLD_LIBRDKAFKA)/lib -Wl,-rpath,$(OLD_LIBRDKAFKA)/lib -lrdkafka

lint-python: $(CLIENTS)/python/.done
	$(PYTHON_TOOLS)/ruff format --no-cache --check tests/clients/python
	$(PYTHON_TOOLS)/ruff check --no-cache tests/clients/python
	cd tests/clients/python && $(PYTHON_TOOLS)/mypy --cache-dir $(CLIENTS)/mypy .

lint-go:
	! gofmt -d tests/clients/go | grep .
	go -C tests/clients/go vet ./...

lint-node: $(addprefix $(CLIENTS)/node/,.done consume.js tsconfig.json)
	cd tests/clients/node && $(NODE_TOOLS)/biome check --error-on-warnings .
	$(NODE_TOOLS)/tsc --project $(CLIENTS)/node

lint-c: $(OLD_LIBRDKAFKA)/.done
	gcc $(CLIENT_CFLAGS) -fanalyzer -c tests/clients/c/consume.c -o $(CLIENTS)/analyzed.o

lint-javaclients: need-java
	mvn -B -q -f tests/clients/old-kafka/pom.xml checkstyle:check

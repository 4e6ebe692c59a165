# Real stream frameworks through lagtap. All that is fetched goes to $(FRAMEWORKS).

FRAMEWORKS := $(CURDIR)/target/frameworks

.PHONY: test-frameworks lint-frameworks

test-frameworks: need-java e2e-binary $(addprefix $(FRAMEWORKS)/,flink/.done connect/.done python/.done) ## Run Flink, Connect, MirrorMaker 2, Quix Streams and Faust through lagtap
	$(E2E) --test frameworks -- --test-threads 2 $(ONLY)

$(FRAMEWORKS)/python/.done: tests/frameworks/python/requirements.txt
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-deps -r $<
	touch $@

$(FRAMEWORKS)/%/.done: tests/frameworks/%/pom.xml
	rm -rf $(@D)
	mvn -B -q -f $< dependency:copy-dependencies -DoutputDirectory=$(@D)
	touch $@

# `lint-java` covers the Flink job.
lint-frameworks: $(FRAMEWORKS)/python/.done
	$(FRAMEWORKS)/python/bin/ruff format --no-cache --check tests/frameworks/python
	$(FRAMEWORKS)/python/bin/ruff check --no-cache tests/frameworks/python
	cd tests/frameworks/python && $(FRAMEWORKS)/python/bin/mypy --cache-dir $(FRAMEWORKS)/mypy .

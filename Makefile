PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test test-slow lint bench bench-headline

demo: .venv/.installed
	$(BIN)/captionzoo demo

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test-slow: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m slow

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: BENCH_OPTIONS := --results bench-results.jsonl
bench-headline: BENCH_OPTIONS := --headline
bench bench-headline:
	$(if $(DATA),,$(error Name Flickr8k's folder: make $@ DATA=path))
	@$(MAKE) --no-print-directory .venv/.installed-peers >&2
	@$(BIN)/python -m benchmarks.speed "$(DATA)" $(BENCH_OPTIONS) $(if $(EMOTION),--emotion "$(EMOTION)")

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.installed: setup.cfg constraints.txt | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -c constraints.txt -e .
	touch $@

.venv/.installed-%: setup.cfg constraints.txt | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -c constraints.txt -e ".[$*]"
	touch $@

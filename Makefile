PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint bench

demo: .venv/.installed
	$(BIN)/captionzoo demo

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.installed-peers
	$(if $(DATA),,$(error Name Flickr8k's folder: make bench DATA=path))
	$(BIN)/python benchmarks/training.py "$(DATA)"

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.installed: setup.cfg constraints.txt | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -c constraints.txt -e .
	touch $@

.venv/.installed-%: setup.cfg constraints.txt | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -c constraints.txt -e ".[$*]"
	touch $@

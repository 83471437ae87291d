# DGL has wheels for Python 3.11 and 3.12 only. Choose an interpreter with `make PYTHON=…`.
SUPPORTED := import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])
PYTHON ?= $(shell for name in python3 python3.12 python3.11; do \
	$$name -c '$(SUPPORTED)' 2>/dev/null && echo $$name && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: demo test lint install parser

demo: install
	$(BIN)/kgxai demo

# The tests' tensors are small, so two processes gain more than two threads do.
test: $(VENV)/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/installed

# spaCy's English model is not on PyPI. Tests that read review text skip without it.
parser: $(VENV)/parser-installed

$(VENV)/pyvenv.cfg:
	@test -n "$(PYTHON)" || { echo "kgxai needs Python 3.11 or 3.12: install one, or run make PYTHON=/path/to/it"; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) .
	touch $@

$(VENV)/dev-installed: pyproject.toml constraints.txt | $(VENV)/pyvenv.cfg
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/installed

$(VENV)/parser-installed: | $(VENV)/pyvenv.cfg
	@command -v micromamba >/dev/null || { echo "make parser needs micromamba; without it, run $(BIN)/python -m spacy download en_core_web_sm"; exit 1; }
	rm -rf $(VENV)/conda
	micromamba create --yes --quiet --no-deps --override-channels --channel conda-forge \
		--prefix "$(abspath $(VENV))/conda" spacy-model-en_core_web_sm=3.8.0
	find $(VENV)/conda -name 'en_core_web_sm*' -prune -exec cp -RL {} \
		"$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')" \;
	rm -rf $(VENV)/conda
	touch $@

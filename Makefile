PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
WEED := $(VENV)/seaweedfs/bin/weed
GL_PACKAGES := libegl1 libgl1-mesa-dri libegl-mesa0 libosmesa6

.PHONY: demo test test-slow test-gpu lint docs setup system

demo: setup  ## Train and plan on Wall. ARGS="--seed 1" passes arguments on.
	$(BIN)/python -m swm_ray.train $(ARGS)

test: lint docs
	$(BIN)/pytest -q

test-slow: setup $(WEED)  ## Whole sweeps, jobs, clusters, and runs that are killed or broken.
	$(BIN)/pytest -q -m slow

test-gpu: setup  ## The models on a GPU, and through Ray where that is installed.
	$(BIN)/pytest -q tests/gpu

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup  ## The manual as a site in site/. `.venv/bin/mkdocs serve` shows it with its search.
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

setup: system $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 13))' || \
	  { echo "swm_ray needs Python 3.11 or 3.12. Name one: make PYTHON=python3.11"; exit 1; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@

# An S3 server for the tests with several hosts.
$(WEED):
	@conda=$$(command -v micromamba || command -v conda); \
	[ -n "$$conda" ] || { echo "make test-slow needs micromamba or conda, to install SeaweedFS"; exit 1; }; \
	"$$conda" create -y -q -p $(abspath $(VENV))/seaweedfs --override-channels -c conda-forge seaweedfs=4.18

# MuJoCo renders without a screen through these. Wall does not need them, so set-up goes on.
system:
	@if ! command -v dpkg-query >/dev/null; then \
	  [ "$$(uname)" != Linux ] || echo "For MuJoCo, install your system's EGL, Mesa and OSMesa."; \
	  exit 0; \
	fi; \
	missing=; \
	for package in $(GL_PACKAGES) $$($(PYTHON) -c 'import ensurepip' 2>/dev/null || echo python3-venv); do \
	  dpkg-query -W -f '$${Status}' $$package 2>/dev/null | grep -q 'ok installed' || missing="$$missing $$package"; \
	done; \
	[ -n "$$missing" ] || exit 0; \
	install="apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends$$missing"; \
	if [ "$$(id -u)" = 0 ]; then sh -c "$$install"; \
	elif sudo -n true 2>/dev/null; then sudo sh -c "$$install"; \
	else echo "System libraries are missing. Install them with:"; echo "  sudo sh -c '$$install'"; fi

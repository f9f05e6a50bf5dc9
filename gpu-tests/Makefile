# For the folder that `make gpu-bundle` builds. CHECKS narrows the run: see `python3 run.py --help`.
PYTHON ?= python3

.PHONY: gpu-test
gpu-test:
	$(PYTHON) run.py $(CHECKS)

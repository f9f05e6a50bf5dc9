# For the folder that `make gpu-bundle` builds. CHECKS, SUITE and COST are arguments for the three
# scripts: see their `--help`.
PYTHON ?= python3

.PHONY: gpu-test check-suite check-cost
gpu-test:
	$(PYTHON) run.py $(CHECKS)

check-suite:
	$(PYTHON) check_suite.py $(SUITE)

check-cost:
	$(PYTHON) check_cost.py $(COST)

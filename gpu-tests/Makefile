# For the folder that `make gpu-bundle` builds. CHECKS, SUITE, COST and RACES are arguments for the
# scripts: see their `--help`.
PYTHON ?= python3

.PHONY: gpu-test check-suite check-cost check-races
gpu-test:
	$(PYTHON) run.py $(CHECKS)

check-suite:
	$(PYTHON) check_suite.py $(SUITE)

check-cost:
	$(PYTHON) check_cost.py $(COST)

check-races:
	$(PYTHON) check_races.py $(RACES)

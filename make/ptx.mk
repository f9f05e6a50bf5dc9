# Compiles the corpus's PTX that a scan clears by its text, and looks for findings in the result.
# It is not part of `make test`. `make ptx-screen SECONDS=60` stops early, on a random sample.

.PHONY: ptx-screen

ptx-screen: build corpus-files
	scripts/check_ptx_screen.py $(if $(SECONDS),--seconds $(SECONDS)) $(CORPUS)

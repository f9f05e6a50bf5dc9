# Speed and memory, beside cuobjdump. `make bench BENCH="cubin cores"` runs only those parts.

.PHONY: bench

bench: build corpus-files
	scripts/bench.py $(BENCH)

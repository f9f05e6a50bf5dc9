# `make fuzz` runs each target of fuzz/ for a while; `make fuzz-cubin` runs one.
# The parsers in Rust forbid `unsafe`, so no sanitizer is used and stable Rust will do.

FUZZ_SECONDS ?= 60
FUZZ_TARGETS := $(basename $(notdir $(wildcard fuzz/fuzz_targets/*.rs)))
FUZZ_TOOL := .tools/cargo-fuzz/bin/cargo-fuzz
FUZZ_PROFILE := $(addprefix CARGO_PROFILE_RELEASE_,OPT_LEVEL=1 LTO=off STRIP=false)
FUZZ_LIMITS := -timeout=10 -rss_limit_mb=1024 -max_len=65536

.PHONY: fuzz fuzz-memcheck $(FUZZ_TARGETS:%=fuzz-%)

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: $(FUZZ_TOOL) fuzz/corpus/.seeded
	$(FUZZ_PROFILE) $(FUZZ_TOOL) run --sanitizer none --codegen-units 16 --target-dir fuzz/target $* -- \
	  $(FUZZ_LIMITS) -max_total_time=$(FUZZ_SECONDS)

# libFuzzer compares even the padding of values, so uninitialised bytes cannot be told.
fuzz-memcheck: fuzz-ir
	valgrind --quiet --error-exitcode=1 --undef-value-errors=no fuzz/target/*/release/ir -runs=0 fuzz/corpus/ir

$(FUZZ_TOOL):
	cargo install --locked --debug --root .tools/cargo-fuzz cargo-fuzz

fuzz/corpus/.seeded: fuzz/seed.py | tools
	fuzz/seed.py
	touch $@

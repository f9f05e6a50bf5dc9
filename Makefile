# `make demo` and `make test` install what they need, Rust aside. Neither needs a GPU.

CUDA_BIN := $(CURDIR)/.tools/cuda/nvidia/cu13/bin
export PATH := $(CURDIR)/target/release:$(CUDA_BIN):$(PATH)
PREFIX ?= $(or $(CARGO_HOME),$(HOME)/.cargo)

.PHONY: build install test lint tools

build: tools
	cargo build --release --locked -p sass2mlir

# Puts the executable where `cargo install` would, which is on the PATH of whoever has Rust.
install: build
	install -D target/release/sass2mlir $(PREFIX)/bin/sass2mlir

test: lint
	cargo test --workspace --locked

lint: tools
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	scripts/lint-python

tools:
	@scripts/install-tools

include $(wildcard make/*.mk)

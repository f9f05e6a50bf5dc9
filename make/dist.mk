# Packages for users, who then need neither LLVM nor CUDA, and a set-up that needs no root.

.PHONY: dist dist-test conda-mlir

dist: tools
	cargo build --release --locked -p sass2mlir -p sass-dialect-plugin
	scripts/dist.py target/release dist

dist-test: dist
	scripts/try-packages dist

# The build looks in .tools/mlir by itself. bindgen needs clang for its own headers.
conda-mlir:
	micromamba create --yes --prefix $(CURDIR)/.tools/mlir --override-channels --channel conda-forge \
		'mlir=22' 'libclang=22' 'clang-22'

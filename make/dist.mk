# Packages for users, who then need neither LLVM nor CUDA, and a set-up that needs no root.

.PHONY: dist dist-test conda-mlir

dist: build dialect-plugin
	scripts/dist.py target/release dist

dist-test: dist
	scripts/try-packages dist

# The build looks in .tools/mlir by itself.
conda-mlir:
	scripts/conda_mlir.py $(CURDIR)/.tools/mlir

# Packages for users, who then need neither LLVM nor CUDA, and a set-up that needs no root.

MANYLINUX ?= $(CURDIR)/.tools/manylinux
PROFILE ?= release

.PHONY: dist dist-test conda-mlir

dist:
	scripts/manylinux $(MANYLINUX) scripts/dist.py dist --profile=$(PROFILE) --compatibility=manylinux_2_28

dist-test: dist tools
	scripts/try-packages dist

# The build looks in .tools/mlir by itself.
conda-mlir:
	scripts/conda_mlir.py $(CURDIR)/.tools/mlir

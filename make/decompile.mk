# Decompiles cuRAND and cuBLAS, and builds a random few of their kernels with nvcc.
# DECOMPILE holds more arguments for the script: see its `--help`.

.PHONY: corpus-decompile
corpus-decompile: build corpus-files
	scripts/check_decompile.py --sm sm_80 --sm sm_90 $(DECOMPILE) $(addprefix .tools/corpus/nvidia/cu13/lib/,libcurand.so.10 libcublas.so.13)

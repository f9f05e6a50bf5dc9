# The hazard checker's data, and its test on the corpus. Neither runs in CI.

LATENCIES := cargo run --release --locked --quiet -p sass-hazards --example latencies --

.PHONY: latencies corpus-hazards

# The idioms have pairs of instructions that the libraries never put close together.
latencies: corpus-files ## Mine crates/hazards/latencies.txt from the corpus
	mkdir -p target
	$(CUDA_BIN)/nvcc -fatbin -arch=all kernels/idioms.cu -o target/idioms.fatbin
	$(CUDA_BIN)/nvcc -cubin -arch=sm_90 -G kernels/idioms.cu -o target/idioms.cubin
	$(LATENCIES) mine $(CORPUS) target/idioms.fatbin target/idioms.cubin > target/latencies.txt
	mv target/latencies.txt crates/hazards/latencies.txt

corpus-hazards: corpus-files ## List the hazards that the checker finds in the corpus
	$(LATENCIES) check $(CORPUS)

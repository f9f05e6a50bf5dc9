# The checker's data, its test on the corpus, and the long test of the back end. None runs in CI.

LATENCIES := cargo run --release --locked --quiet -p sass-verify --example latencies --

.PHONY: latencies corpus-hazards property-test

# The idioms have pairs of instructions that the libraries never put close together.
latencies: corpus-files ## Mine crates/latency/distances.txt from the corpus
	mkdir -p target
	$(CUDA_BIN)/nvcc -fatbin -arch=all kernels/idioms.cu -o target/idioms.fatbin
	$(CUDA_BIN)/nvcc -cubin -arch=sm_90 -G kernels/idioms.cu -o target/idioms.cubin
	$(LATENCIES) mine $(CORPUS) target/idioms.fatbin target/idioms.cubin > target/distances.txt
	mv target/distances.txt crates/latency/distances.txt

corpus-hazards: corpus-files ## List the hazards that the checker finds in the corpus
	$(LATENCIES) check $(CORPUS)

property-test: tools ## Send 10,000 random changes for each of five architectures through the back end
	CASES=10000 cargo test --release --locked -p sass2mlir --test rewrite random:: -- --nocapture

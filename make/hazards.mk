# The hazard checker's data, and its test on the corpus. Neither runs in CI.

LATENCIES := cargo run --release --locked --quiet -p sass-hazards --example latencies --

.PHONY: latencies corpus-hazards

latencies: corpus-files ## Mine crates/hazards/latencies.txt from the corpus
	$(LATENCIES) mine $(CORPUS) > target/latencies.txt
	mv target/latencies.txt crates/hazards/latencies.txt

corpus-hazards: corpus-files ## Check that the hazard checker accepts all code in the corpus
	$(LATENCIES) check $(CORPUS)

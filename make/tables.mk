# The opcode tables, and the long runs that test them. None of this is part of `make test`.

# A target that shares an encoding must follow the one whose table it joins.
TARGETS := 75 80 86 87 88 89 90 100 103 110 101 120 121 107
# CUDA 13 has dropped these, so they take `NVDISASM_12=PATH` to the disassembler of CUDA 12.9.
VOLTA := --sm sm_70 --sm sm_72 --nvdisasm $(or $(NVDISASM_12),nvdisasm)
CORPUS := .tools/corpus .tools/corpus-cu12 .tools/corpus-cu11

.PHONY: tables tables-volta differential-volta usual-bits differential corpus corpus-meaning corpus-files

tables: build
	sass2mlir probe $(addprefix --sm sm_,$(TARGETS))

differential: build
	sass2mlir probe --check 1000000 $(patsubst opcode-tables/%.table,--sm %,$(filter-out %_70.table %_72.table,$(wildcard opcode-tables/*.table)))

tables-volta: build
	sass2mlir probe $(VOLTA)

differential-volta: build
	sass2mlir probe --check 1000000 $(VOLTA)

corpus: corpus-files
	cargo run --release --locked -p sass-probe --example corpus -- $(CORPUS)

corpus-meaning: corpus-files
	cargo run --release --locked -p sass-probe --example meaning -- $(CORPUS)

usual-bits: corpus-files
	cargo run --release --locked -p sass-probe --example usual_bits -- $(CORPUS)

corpus-files: tools
	@scripts/pip-into .tools/corpus nvidia-curand==10.4.0.35 nvidia-cublas==13.1.0.3 nvidia-nccl-cu13==2.28.9
	@scripts/pip-into .tools/corpus-cu12 nvidia-curand-cu12==10.3.9.90
	@scripts/pip-into .tools/corpus-cu11 nvidia-curand-cu11==10.3.0.86

# Tests on a real GPU. `make gpu-bundle` needs no GPU, and the folder that it builds needs no Rust:
# copy it to a machine with a GPU and PyTorch, and run `make gpu-test check-suite check-cost check-races` in it.

GPU_BUNDLE ?= dist/gpu-tests
GPU_SM ?= 90
GPU_PROFILE ?= release

GPU_CUDA := .tools/cuda/nvidia/cu13
GPU_CUDA_12 := .tools/cuda-12/nvidia/cuda_runtime
GPU_CUDA_11 := .tools/cuda-11/nvidia/cuda_runtime
GPU_NVCC := $(GPU_CUDA)/bin/nvcc -L$(GPU_CUDA)/lib
GPU_SCRIPTS := $(patsubst gpu-tests/%,%,$(wildcard gpu-tests/*.py)) Makefile
GPU_PROGRAMS := $(addprefix kernels-,static-13 shared-13 static-12 shared-12 rdc rdc-ptx debug) launch_cost scaling libcudart.so.11.0
GPU_IMAGES := infer.cubin infer.fatbin infer.ptx infer-ptx.fatbin jump_table.cubin called_jump_table.cubin crowded.cubin accesses.cubin judge.cubin
GPU_IMAGES += tiled_product.cubin blocked_product.cubin
GPU_RECORDS := $(notdir $(wildcard kernels/programs/*.json))
GPU_SOURCES := gpu-tests/kernels.cu kernels/infer.cu kernels/shapes.cu
GPU_VIOLATIONS := $(patsubst gpu-tests/violations/%.cu,target/violations-sm_$(GPU_SM)/%.o,$(wildcard gpu-tests/violations/*.cu))

.PHONY: gpu-test check-suite check-cost check-races gpu-bundle gpu-files gpu-check-files

gpu-test check-suite check-cost check-races: gpu-bundle
	$(MAKE) -C $(GPU_BUNDLE) $@

gpu-bundle: gpu-files
	cargo build --profile $(GPU_PROFILE) --locked -p sass2mlir -p sass-judge
	install --strip target/$(GPU_PROFILE)/sass2mlir target/$(GPU_PROFILE)/sass-judge $(GPU_BUNDLE)
	$(MAKE) $(GPU_BUNDLE)/plugins/ffma.so

# The pass of the guide to tuning, as that page has it.
$(GPU_BUNDLE)/plugins/ffma.so: docs/tuning.md $(wildcard crates/pass-sdk/src/*.rs)
	rm -rf target/ffma && $(GPU_BUNDLE)/sass2mlir new-pass ffma -q -o target/ffma
	awk '/^```/ { on = /file=ffma.src/; next } on' $< > target/ffma/src/lib.rs
	cargo build --manifest-path target/ffma/Cargo.toml --target-dir target/ffma/target
	install -D --strip target/ffma/target/debug/libffma_pass.so $@

gpu-files: gpu-check-files $(addprefix $(GPU_BUNDLE)/,$(GPU_PROGRAMS) trace.cu trace.toml $(GPU_IMAGES) $(GPU_RECORDS) $(GPU_RECORDS:.json=.sm_80.cubin))

gpu-check-files: $(addprefix $(GPU_BUNDLE)/,$(GPU_SCRIPTS) violations timed_kernels memory_uses first_launch data_races race_free)

$(GPU_BUNDLE): | tools
	mkdir -p $@

$(GPU_CUDA_12):
	scripts/pip-into .tools/cuda-12 nvidia-cuda-runtime-cu12==12.9.79

$(GPU_BUNDLE)/libcudart.so.11.0: | $(GPU_BUNDLE)
	scripts/pip-into .tools/cuda-11 nvidia-cuda-runtime-cu11==11.8.89
	cp $(GPU_CUDA_11)/lib/$(@F) $@

$(addprefix $(GPU_BUNDLE)/,$(GPU_SCRIPTS)): $(GPU_BUNDLE)/%: gpu-tests/% | $(GPU_BUNDLE)
	cp $< $@

$(addprefix $(GPU_BUNDLE)/trace.,cu toml): $(GPU_BUNDLE)/%: examples/memory-tracer/% | $(GPU_BUNDLE)
	cp $< $@

$(GPU_BUNDLE)/launch_cost: gpu-tests/launch_cost.c | $(GPU_BUNDLE)
	$(CC) -O2 -I$(GPU_CUDA)/include $< -o $@ -ldl

$(GPU_BUNDLE)/libscaling.so: gpu-tests/scaling.cu | $(GPU_BUNDLE)
	$(GPU_NVCC) -arch=sm_$(GPU_SM) -shared -Xcompiler -fPIC $< -o $@

# It has no path to the library, so that a check can choose among copies.
$(GPU_BUNDLE)/scaling: gpu-tests/scaling.cu $(GPU_BUNDLE)/libscaling.so
	$(CXX) -DPROGRAM -x c++ $< -L$(GPU_BUNDLE) -lscaling -o $@

GPU_TARGET = $(GPU_SM)
GPU_CHECKED_NVCC = $(GPU_NVCC) -gencode arch=compute_$(GPU_TARGET),code=sm_$(GPU_TARGET) -lineinfo -I.tools/nvtx/nvidia/cu13/include

target/violations-sm_90/hopper.o: GPU_TARGET = 90a
target/violations-sm_90/hopper.o: GPU_NVCC += -DFOR_HOPPER

target/violations-sm_$(GPU_SM)/%.o: gpu-tests/violations/%.cu gpu-tests/violations/suite.cuh | $(GPU_BUNDLE)
	@mkdir -p $(@D)
	$(GPU_CHECKED_NVCC) -c $< -o $@

$(GPU_BUNDLE)/violations: $(GPU_VIOLATIONS)
	$(CXX) -s $^ $(GPU_CUDA)/lib/libcudart_static.a -ldl -lrt -pthread -o $@

# It has no lines, since racecheck would then name inlined functions and not their kernels.
$(GPU_BUNDLE)/data_races: gpu-tests/data_races.cu kernels/data_races.cu | $(GPU_BUNDLE)
	$(GPU_NVCC) -arch=sm_$(GPU_SM) -Xlinker -s $< -o $@

$(addprefix $(GPU_BUNDLE)/,timed_kernels memory_uses first_launch race_free): $(GPU_BUNDLE)/%: gpu-tests/%.cu | $(GPU_BUNDLE)
	$(GPU_CHECKED_NVCC) -O2 -Xlinker -s $< -o $@

# One object serves all four runtimes. The shared ones are found beside the program.
$(GPU_BUNDLE)/kernels.o: $(GPU_SOURCES) | $(GPU_BUNDLE)
	$(GPU_NVCC) -arch=sm_$(GPU_SM) -c $< -o $@

GPU_RUNTIME_13 := $(GPU_CUDA)/lib
GPU_RUNTIME_12 := $(GPU_CUDA_12)/lib

$(GPU_BUNDLE)/kernels-static-%: $(GPU_BUNDLE)/kernels.o | $(GPU_CUDA_12)
	$(CXX) -s $< $(GPU_RUNTIME_$*)/libcudart_static.a -ldl -lrt -pthread -o $@

$(GPU_BUNDLE)/kernels-shared-%: $(GPU_BUNDLE)/kernels.o | $(GPU_CUDA_12)
	cp $(GPU_RUNTIME_$*)/libcudart.so.$* $(GPU_BUNDLE)
	$(CXX) -s $< $(GPU_BUNDLE)/libcudart.so.$* -Wl,-rpath,'$$ORIGIN' -o $@

GPU_FLAGS_rdc := -arch=sm_$(GPU_SM) -rdc=true
GPU_FLAGS_rdc-ptx := -arch=sm_75 -rdc=true
GPU_FLAGS_debug := -arch=sm_$(GPU_SM) -G

$(addprefix $(GPU_BUNDLE)/kernels-,rdc rdc-ptx debug): $(GPU_BUNDLE)/kernels-%: $(GPU_SOURCES) | $(GPU_BUNDLE)
	$(GPU_NVCC) $(GPU_FLAGS_$*) -Xlinker -s $< -o $@

$(addprefix $(GPU_BUNDLE)/infer.,cubin fatbin ptx): $(GPU_BUNDLE)/infer.%: kernels/infer.cu | $(GPU_BUNDLE)
	$(GPU_NVCC) -arch=sm_$(GPU_SM) -$* $< -o $@

$(GPU_BUNDLE)/infer-ptx.fatbin: kernels/infer.cu | $(GPU_BUNDLE)
	$(GPU_NVCC) -arch=compute_75 -fatbin $< -o $@

$(GPU_BUNDLE)/%.cubin: kernels/%.ptx | $(GPU_BUNDLE)
	$(GPU_NVCC) -arch=sm_$(GPU_SM) -cubin $< -o $@

$(GPU_BUNDLE)/%.cubin: kernels/%.cu | $(GPU_BUNDLE)
	$(GPU_NVCC) -arch=sm_$(GPU_SM) -cubin $< -o $@

# Each record of results, with the cubin that should give them, and one for `decompile` to move.
$(GPU_BUNDLE)/%.json: kernels/programs/%.json kernels/programs/%.cu | $(GPU_BUNDLE)
	$(GPU_NVCC) -w -arch=sm_$(GPU_SM) -cubin kernels/programs/$*.cu -o $(@:.json=.cubin)
	cp $< $@

$(GPU_BUNDLE)/%.sm_80.cubin: kernels/programs/%.cu | $(GPU_BUNDLE)
	$(GPU_NVCC) -w -arch=sm_80 -cubin $< -o $@

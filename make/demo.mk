# The walkthrough of the README, and the plugins that it loads.

PASSES := blacklist bounds count pad replace

.PHONY: demo plugins

demo: install plugins captures/infer.cubin
	sass2mlir harvest captures/infer.cubin -o out/
	sass2mlir apply captures/infer.cubin --passes passes/ --config blacklist.toml -q
	sass2mlir apply captures/infer.cubin --passes passes/ --config neutralize.toml --keep-mlir kept/ -o infer.patched.cubin
	sass2mlir crosscheck kept/infer_kernel.after.mlir

# Each shipped pass as passes/NAME.so, and the dialect for mlir-opt as dialect/sass-dialect.so.
# Naming the executable too keeps the features, and so the builds, of all that the two share.
plugins: tools
	for pass in $(PASSES); do \
	  cargo rustc --release --locked -p sass-pass-$$pass --features plugin --crate-type cdylib && \
	  cp target/release/libsass_pass_$$pass.so passes/$$pass.so || exit; \
	done
	cargo build --release --locked -p sass2mlir -p sass-dialect-plugin
	cp target/release/libsass_dialect_plugin.so dialect/sass-dialect.so

captures/infer.cubin: kernels/infer.cu | tools
	mkdir -p captures
	$(CUDA_BIN)/nvcc -cubin -arch=sm_90 $< -o $@

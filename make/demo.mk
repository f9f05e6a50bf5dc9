# The walkthrough of the README, and the plugins that it loads.

PASSES := blacklist bounds call count nans pad races replace reschedule

.PHONY: demo plugins dialect-plugin

demo: install plugins captures/infer.cubin
	sass2mlir harvest captures/infer.cubin -o out/
	sass2mlir apply captures/infer.cubin --passes passes/ --config blacklist.toml -q
	sass2mlir apply captures/infer.cubin --passes passes/ --config neutralize.toml --keep-mlir kept/ -o infer.patched.cubin
	sass2mlir crosscheck kept/infer_kernel.after.mlir

# Each shipped pass as passes/NAME.so, and the dialect for mlir-opt as dialect/sass-dialect.so.
plugins: dialect-plugin
	for pass in $(PASSES); do \
	  cargo rustc --release --locked -p sass-pass-$$pass --features plugin --crate-type cdylib && \
	  cp target/release/libsass_pass_$$pass.so passes/$$pass.so || exit; \
	done
	cp target/release/libsass_dialect_plugin.so dialect/sass-dialect.so

# With its rlib too, cargo would build all that it shares with the executable again, without LTO.
dialect-plugin: tools
	cargo rustc --release --locked -p sass-dialect-plugin --crate-type cdylib

captures/infer.cubin: kernels/infer.cu | tools
	mkdir -p captures
	$(CUDA_BIN)/nvcc -cubin -arch=sm_90 $< -o $@

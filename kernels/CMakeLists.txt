tflq_add_layer(kernels PUBLIC tflq_base PRIVATE Eigen3::Eigen hwy::hwy)
# Each target compiles every tuned kernel once more, and these two serve only very old processors.
target_compile_definitions(tflq_kernels PUBLIC "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")

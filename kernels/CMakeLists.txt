tflq_add_layer(kernels PUBLIC tflq_base PRIVATE Eigen3::Eigen hwy::hwy)
# Each target compiles every tuned kernel once more, and the first two serve only very old
# processors. Register blocking needs vectors of a known length, so NEON serves in place of SVE.
target_compile_definitions(tflq_kernels PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

tflq_add_layer(kernels PUBLIC tflq_base PRIVATE Eigen3::Eigen hwy::hwy)
# Each target compiles every tuned kernel once more, and the first two serve only very old
# processors. Register blocking needs vectors of a known length, so NEON serves in place of SVE.
set(disabled HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)
# The kernels use nothing that these add to AVX-512 and NEON.
if(hwy_VERSION VERSION_GREATER_EQUAL 1.2)
  string(APPEND disabled |HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_NEON_BF16)
endif()
target_compile_definitions(tflq_kernels PUBLIC "HWY_DISABLED_TARGETS=(${disabled})")

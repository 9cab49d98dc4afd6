tflq_add_layer(data PUBLIC tflq_calibration
               PRIVATE tflq_schema hwy::hwy nlohmann_json::nlohmann_json Dependency::re2
                       Dependency::codecs)
# Loops over pixels and elements, which GCC does not vectorize at -O2.
target_compile_options(tflq_data PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>")

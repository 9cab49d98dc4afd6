find_package(benchmark REQUIRED)

add_executable(kernels_benchmark kernels_benchmark.cc)
target_link_libraries(kernels_benchmark PRIVATE tflq_kernels benchmark::benchmark)

tflq_add_layer(kernels PUBLIC tflq_base PRIVATE Eigen3::Eigen hwy::hwy)

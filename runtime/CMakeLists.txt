tflq_add_layer(runtime PUBLIC tflq_kernels tflq_graph tflq_schema)

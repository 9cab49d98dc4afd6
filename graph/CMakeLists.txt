tflq_add_layer(graph PUBLIC tflq_base)

tflq_add_layer(schema PUBLIC tflq_graph)

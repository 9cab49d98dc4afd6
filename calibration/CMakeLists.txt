tflq_add_layer(calibration PUBLIC tflq_runtime)

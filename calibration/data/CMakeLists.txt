tflq_add_layer(data PUBLIC tflq_calibration)

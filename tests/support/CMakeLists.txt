tflq_add_layer(test_support PUBLIC tflq_calibration GTest::gtest)
